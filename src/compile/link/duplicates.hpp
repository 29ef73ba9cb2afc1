// nvJitLink lets a function that LTO-IR defines pass for one that a cubin or PTX defines too, and says nothing. It can
// be asked, though: it does refuse a second definition in LTO-IR.
#pragma once

#include <map>
#include <span>
#include <string>

#include "compile/worker/protocol.hpp"

namespace preheat {

/// Each function that `inputs` define for other modules, and not weakly, with its input's name.
std::map<std::string, std::string> strong_functions(std::span<const LinkInput> inputs);

/// A compile, to LTO-IR, that defines each of them.
Task defining_task(const std::map<std::string, std::string>& functions, const std::string& arch);

}  // namespace preheat
