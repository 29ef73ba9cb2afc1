#include "frontends/nvcc/drop_in.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "compile/internal_compiler.hpp"
#include "compile/nvcc/dropin/command_action.hpp"
#include "compile/nvcc/snapshot/server.hpp"
#include "compile/nvcc/tools.hpp"
#include "frontends/shim/interception.hpp"
#include "frontends/shim/journal.hpp"
#include "frontends/shim/service.hpp"
#include "util/environment.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"
#include "util/subprocess.hpp"
#include "util/wrapper_script.hpp"

namespace preheat {
namespace {

std::atomic<int> interrupting_signal{0};

/// Lets the steps be killed, and their files removed, before this process dies of a signal.
void defer_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, [](int number) { interrupting_signal = number; }) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  std::signal(SIGCHLD, SIG_DFL);  // If a caller has it ignored, no step could be waited for.
}

void die_if_interrupted() {
  if (interrupting_signal == 0) return;
  std::signal(interrupting_signal, SIG_DFL);
  std::raise(interrupting_signal);
}

/// Under `preheat exec`, the hook would send each nvcc that is started from here back to the drop-in.
void stop_preloading_hook() {
  const std::string preloaded = environment_variable("LD_PRELOAD");
  if (!contains(preloaded, shim::hook_file)) return;
  std::vector<std::string> others;
  for (const std::string_view entry : split(preloaded, ':')) {
    for (const std::string_view library : split(entry, ' ')) {
      if (!library.empty() && !library.ends_with(shim::hook_file)) others.emplace_back(library);
    }
  }
  ::unsetenv("LD_PRELOAD");
  if (!others.empty()) ::setenv("LD_PRELOAD", join(others, ":").c_str(), 1);
}

[[noreturn]] void become_nvcc(const fs::path& nvcc, const std::vector<std::string>& arguments) {
  std::vector<char*> argv{const_cast<char*>(nvcc.c_str())};
  append_pointers(argv, arguments);
  ::execvp(nvcc.c_str(), argv.data());  // Unlike `execv`, it runs a script that has no #! line, as a shell would.
  fail(ErrorKind::toolchain, "cannot start {}: {}", nvcc.native(), describe_errno(errno));
}

/// Returns whether a program is a script, or another program than nvcc. NVIDIA's own has its profile beside it.
bool is_wrapper(const fs::path& program) {
  std::error_code ignored;
  return is_file(program) &&
         (!is_elf_file(program) ||
          (program.filename() != "nvcc" && !is_file(fs::canonical(program, ignored).replace_filename("nvcc.profile"))));
}

/// A wrapper may add flags or set variables, as conda's script does. So it is run as under `preheat exec`, and any nvcc
/// that it starts comes back to the drop-in with the command as the wrapper has made it.
[[noreturn]] void become_wrapper(const fs::path& script, const std::vector<std::string>& arguments) {
  std::map<std::string, std::string> variables = shim::Interception().variables();
  variables.erase(shim::journals_variable);
  variables[started_scripts_variable] = script.native() + ':' + environment_variable(started_scripts_variable);
  for (const auto& [name, value] : variables) ::setenv(name.c_str(), value.c_str(), 1);
  become_nvcc(script, arguments);
}

/// Returns the exit status, or else sets `reason` to why nvcc must run the command.
std::optional<int> serve_nvcc_command(const NvccCommandLine& command, const Compiler& compiler, std::string& reason) {
  try {
    const Artifact artifact = InternalCompiler(compiler).run_nvcc_command(command, defer_signals, interrupting_signal);
    die_if_interrupted();
    const int status = deliver_nvcc_result(command, artifact);
    const Record& record = artifact.record();
    const bool is_hit = record.origin != Origin::compiler;
    const std::string text(is_hit ? to_string(record.origin) : to_string(record.pch.value_or(PchStatus::off)));
    shim::append_to_journal(is_hit ? shim::JournalEvent::nvcc_hit : shim::JournalEvent::nvcc_compiled, text.c_str(),
                            static_cast<std::uint64_t>(record.ms.at("total") * 1000));
    return status;
  } catch (const std::exception& error) {
    die_if_interrupted();
    reason = error.what();
    // Even a required pack that cannot be read does not stop nvcc, but the user must hear of it.
    if (const auto* ours = dynamic_cast<const Error*>(&error); ours != nullptr && ours->kind() == ErrorKind::pack)
      host().on_warning(reason + "; going on without it");
    return std::nullopt;
  }
}

}  // namespace

int run_as_nvcc(fs::path nvcc, const std::vector<std::string>& arguments) {
  const std::string preloaded = environment_variable("LD_PRELOAD");
  const bool is_intercepted = contains(preloaded, shim::hook_file) && !nvcc.empty() && !is_drop_in(nvcc);
  stop_preloading_hook();
  std::string reason;
  try {
    const Compiler compiler;
    const Config& config = InternalCompiler(compiler).config();
    const ServerSettings settings_are_checked(config);
    if (nvcc.empty() || is_drop_in(nvcc)) nvcc = find_real_nvcc(config);
    nvcc = past_wrapper_scripts(nvcc);
    if (is_wrapper(nvcc)) become_wrapper(nvcc, arguments);
    std::error_code ignored;
    const NvccCommandLine command(nvcc, arguments, environment(), fs::current_path(ignored));
    reason = command.directory.empty() ? "it has no working directory" : command.plain_reason;
    if (const std::optional<int> status = reason.empty() ? serve_nvcc_command(command, compiler, reason) : std::nullopt)
      return *status;
  } catch (const Error& error) {
    // A program that only asked for nvcc must get it, whatever is wrong with our settings.
    if (!is_intercepted) throw;
    reason = error.message();
  }
  // A program that nvcc runs, as with -run, keeps the hook for its calls of NVRTC.
  if (contains(preloaded, shim::hook_file)) {
    ::setenv("LD_PRELOAD", preloaded.c_str(), 1);
    ::unsetenv(shim::drop_in_variable);
  }
  shim::append_to_journal(shim::JournalEvent::nvcc_passed_through, reason.c_str());
  become_nvcc(nvcc, arguments);
}

}  // namespace preheat
