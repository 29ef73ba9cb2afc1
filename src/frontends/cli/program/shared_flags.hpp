// The flags that several subcommands have, which are parsed into `CommonFlags`, and the checks that several make.
// A subcommand's help lists its flags in the order in which they are added.
#pragma once

#include <string_view>

#include "frontends/cli/program/command_line.hpp"

namespace preheat::cli {

/// Adds FILE, the source.
void add_source(Command& command);
/// Adds --link.
void add_link_inputs(Command& command);
/// Adds --fact and --kernel, and returns the latter.
CLI::Option* add_facts_and_kernels(Command& command,
                                   const char* kernel_help = "A kernel to instantiate; may be repeated");
/// Adds JOBS, --jobs and --emit.
void add_jobs_file(Command& command);
/// Adds --output.
void add_output(Command& command, const char* help = "Write the code here, or to standard output for -");
/// Adds --emit.
void add_emit(Command& command);
/// Adds --emit to a command that makes only some kinds of code.
void add_emit(Command& command, const char* choices, const char* help);

/// Adds --arch.
void add_target(Command& command);
/// Adds --pch, --timeout and --no-cache.
void add_settings(Command& command);
/// Adds -D, -I, --std and --long-int64, and allows a compiler's own flags after "--".
void add_language_flags(Command& command);
/// Adds --reuse-preamble, --link-flag and --backend.
void add_backend_flags(Command& command);
/// Adds --lto.
void add_lto(Command& command);
/// Adds the five groups above, which are all that says how a source is compiled.
void add_compile_flags(Command& command);

/// Parses "X[,Y[,Z]]". `flag` names it in errors.
Dim3 parse_dim3(Text text, std::string_view flag);
/// Rejects "-" as the path of an output that must be a file.
void check_not_stdout(Text output);
/// Rejects a command line that has no program to run after "--".
void check_has_program(const CommonFlags& common);

}  // namespace preheat::cli
