#include "cuda/toolchain/enum_names.hpp"

#include <array>

#include "util/choice.hpp"

namespace preheat {
namespace {

// The names are in the order of the enumerators.
constexpr std::array emit_names{"cubin", "ptx", "ltoir", "library", "fatbin"};
constexpr std::array backend_names{"nvrtc", "nvcc", "auto"};

}  // namespace

std::string_view to_string(Emit emit) { return emit_names.at(static_cast<std::size_t>(emit)); }

Emit parse_emit(std::string_view text, std::string_view what) {
  return parse_choice<Emit>(emit_names, text, what, Spelling::exact);
}

std::string_view to_string(Backend backend) { return backend_names.at(static_cast<std::size_t>(backend)); }

Backend parse_backend(std::string_view text, std::string_view what) {
  return parse_choice<Backend>(backend_names, text, what, Spelling::exact);
}

}  // namespace preheat
