// The stored form of a `Record`, as a list of fields (util/fields.hpp) that are labelled like its members. The time of
// each phase has the label "ms PHASE", and its value is the bits of the double, as a decimal integer.
#pragma once

#include <string>
#include <string_view>

#include <preheat/record.hpp>

namespace preheat {

std::string encode_record(const Record& record);
Record decode_record(std::string_view text);

}  // namespace preheat
