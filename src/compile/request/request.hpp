#pragma once

#include <preheat/request.hpp>

namespace preheat {

/// Checks a request, and brings it to the one form that all later steps see: clean text, an absolute directory,
/// each kernel once, and pass-through flags that have a typed option moved there. A verbatim one only gets its
/// directory.
Request normalise(Request request);

/// `what` names the setting in errors.
Emit parse_emit(std::string_view text, std::string_view what);

std::string_view to_string(Backend backend);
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
