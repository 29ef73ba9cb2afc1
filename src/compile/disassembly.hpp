// SASS, by way of nvdisasm.
#pragma once

#include <string>
#include <string_view>

#include "compile/action/services.hpp"

namespace preheat {

/// Returns the SASS of a cubin, or of each cubin in a fatbin, an object or a library.
std::string disassemble_cubins(std::string_view code, CompileServices& services);

}  // namespace preheat
