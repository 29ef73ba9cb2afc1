// Decides whether a link succeeded, and explains it if not.
//
// nvJitLink's status cannot be trusted, since it reports success after some errors, such as a duplicate symbol. Its
// messages also give mangled symbols and internal names such as "ltoPtx". So the log is read line by line, and the
// errors are restated with demangled symbols and the names of the user's inputs.
#pragma once

#include <functional>
#include <string>

#include "compile/worker/protocol.hpp"

namespace preheat {

/// Returns whether the linker's or the assembler's log reports an undefined function of the CUDA device runtime.
bool lacks_device_runtime(std::string_view log);

/// Returns the linker's warnings if the link succeeded, and otherwise throws an error about the request called `name`.
/// `users_of` returns the names of the inputs that refer to a symbol.
std::string check_link_result(const std::string& name, const Task& task, const Reply& reply, int linker_version,
                              bool long_int64, const std::function<std::string(const std::string&)>& users_of);

}  // namespace preheat
