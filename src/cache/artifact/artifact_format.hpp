// An artifact as fields (util/fields.hpp). Packs hold this form: labels may be added, and none may change its meaning.
//
//   code, emit, arch, cuda_version, log
//   producer      unless it is NVRTC
//   lto_ptx, not_in_lto_ptx   of a link with LTO
//   other_code, lowered   of a verbatim request, one for each: emit, code; expression, name
//   fact          one for each: expression, bits, negative
//   symbol        one for each expression: expression, name, variable (if it is one)
//     parameter   in order: type, kind, size, pointee_kind, pointee_size, pointee_const, name
#pragma once

#include <string>
#include <string_view>

#include "cache/artifact/artifact.hpp"

namespace preheat {

std::string encode_artifact(const Artifact::Contents& contents);
/// Throws unless `text` is an artifact.
Artifact::Contents decode_artifact(std::string_view text);

}  // namespace preheat
