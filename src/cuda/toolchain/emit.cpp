#include "cuda/toolchain/emit.hpp"

#include <array>

#include "util/choice.hpp"

namespace preheat {
namespace {

constexpr std::array emit_names{"cubin", "ptx", "ltoir", "library", "fatbin"};

}  // namespace

std::string_view to_string(Emit emit) { return emit_names.at(static_cast<std::size_t>(emit)); }

Emit parse_emit(std::string_view text, std::string_view what) {
  return parse_choice<Emit>(emit_names, text, what, Spelling::exact);
}

}  // namespace preheat
