// Validates a `Request` and brings it to a canonical form, and parses the values of its options.
#pragma once

#include <preheat/request.hpp>

#include "cuda/toolchain/enum_names.hpp"

namespace preheat {

/// Checks a request, and returns it in the one form that all later steps assume: text is clean UTF-8, the directory is
/// absolute, each kernel appears once, and flags that have a typed option are moved there. Requests that differ only in
/// such spellings thus get the same key. Throws `ErrorKind::invalid_argument` for an invalid request.
Request normalise(Request request);

/// Returns a request's directory as an absolute path with no links. An empty one means the working directory.
std::filesystem::path absolute_directory(const std::filesystem::path& directory);

/// Returns the seed from which a compiler names a unit's internal symbols. It is the same for equal requests, and
/// differs between units that may be linked together. No path of this machine goes into it.
std::uint32_t seed_of(const Request& request);

/// Throws if `text` holds a line break or a NUL. NVRTC takes C strings and pastes some of them into lines of source, so
/// either would silently cut the value short. `what` names the value in the error.
void check_one_line(std::string_view text, std::string_view what);

/// Returns the hint to append to an error that may come of NVRTC's and nvcc's different definitions of `int64_t`.
std::string_view int64_advice(bool long_int64);

/// Parses a C++ standard such as "17" or "c++17", and throws for anything else.
int parse_standard(std::string_view text);

/// Adds a macro given as "NAME=VALUE", or as "NAME" for the value 1, as a compiler's -D does.
void add_define(Options& options, std::string_view definition);

}  // namespace preheat
