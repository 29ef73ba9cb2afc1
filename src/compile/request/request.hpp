#pragma once

#include <preheat/request.hpp>

#include "cuda/toolchain/emit.hpp"

namespace preheat {

/// Checks a request, and brings it to the one form that all later steps see: clean text, an absolute directory,
/// each kernel once, and pass-through flags that have a typed option moved there.
Request normalise(Request request);

/// Returns a request's directory as an absolute path with no links. An empty one means the working directory.
std::filesystem::path absolute_directory(const std::filesystem::path& directory);

/// Returns the seed from which a compiler names a unit's internal symbols. It is the same for equal requests, and
/// differs between units that may be linked together. No path of this machine goes into it.
std::uint32_t seed_of(const Request& request);

std::string_view to_string(Backend backend);
/// `what` names the setting in errors.
Backend parse_backend(std::string_view text, std::string_view what);

/// Rejects a line break or a NUL. NVRTC takes C strings and pastes some into lines of source, so these would silently
/// cut a value short.
void check_one_line(std::string_view text, std::string_view what);

/// For an error that may come of NVRTC's and nvcc's different `int64_t`.
std::string_view int64_advice(bool long_int64);

/// Takes "17" and "c++17".
int parse_standard(std::string_view text);

/// Adds "NAME=VALUE", or "NAME" for 1, as a compiler's -D does.
void add_define(Options& options, std::string_view definition);

}  // namespace preheat
