// The stored form of an artifact, as a list of fields (util/fields.hpp). Packs contain it, so labels may be added, but
// none may change its meaning.
//
//   code, emit, arch, cuda_version, log
//   producer         the tool's name, left out if it is NVRTC
//   lto_ptx          the PTX of a link with LTO
//   not_in_lto_ptx   one for each input of that link that was not LTO-IR
//   other_code       one for each other form of a verbatim request's code: emit, code
//   lowered          one for each name expression of a verbatim request: expression, name
//   fact             one for each fact: expression, bits, negative
//   symbol           one for each kernel or variable: expression, name, variable (present only for a variable)
//     parameter      one for each, in order: type, kind, size, pointee_kind, pointee_size, pointee_const, name
#pragma once

#include <string>
#include <string_view>

#include "cache/artifact/artifact.hpp"

namespace preheat {

std::string encode_artifact(const Artifact::Contents& contents);
/// Throws unless `text` is a well-formed artifact.
Artifact::Contents decode_artifact(std::string_view text);

}  // namespace preheat
