#pragma once

#include <functional>
#include <string>

#include "compile/worker/protocol.hpp"

namespace preheat {

/// Whether the linker's or the assembler's log misses a function of the device runtime.
bool lacks_device_runtime(std::string_view log);

/// Throws unless the link truly worked, which nvJitLink's status does not tell; returns its warnings.
/// `users_of` names the inputs that refer to a symbol.
std::string judge_link(const std::string& name, const Task& task, const Reply& reply, int linker_version,
                       bool long_int64, const std::function<std::string(const std::string&)>& users_of);

}  // namespace preheat
