// A `Record` as fields (util/fields.hpp), labelled as its members are. A phase is "ms PHASE", with the bits of a
// double.
#pragma once

#include <string>
#include <string_view>

#include <preheat/record.hpp>

namespace preheat {

std::string encode_record(const Record& record);
Record decode_record(std::string_view text);

}  // namespace preheat
