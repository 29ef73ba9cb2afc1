// The command that runs a client of NVRTC.
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

#include "frontends/cli/commands.hpp"
#include "frontends/cli/output.hpp"
#include "frontends/shim/run.hpp"
#include "util/config.hpp"
#include "util/foreground.hpp"
#include "util/subprocess.hpp"

namespace preheat::cli {
namespace {

Json summary_json(const shim::Summary& summary, int status) {
  return {{"ok", status == 0},
          {"calls", summary.calls.count},
          {"compiles", summary.compiled.count},
          {"hits", summary.hits.count},
          {"passed_through", summary.passed.count},
          {"refused", summary.refused.count},
          {"ms",
           {{"total", summary.calls.ms},
            {"compiles", summary.compiled.ms},
            {"hits", summary.hits.ms},
            {"passed_through", summary.passed.ms}}},
          {"pch", summary.pch},
          {"origins", summary.origins},
          {"reasons", summary.reasons},
          {"libraries", summary.libraries},
          {"warnings", summary.warnings}};
}

int run_and_report(const Common& common, bool with_summary) {
  const shim::Run run;
  run.set_variables();
  const int status = run_in_foreground(common.pattern.options.flags);

  shim::Summary summary = run.summary();
  if (!run.has_journal()) {
    summary.warnings.emplace_back("nothing was counted, since no temporary file can be written; set TMPDIR");
  } else if (status == 0 && summary.libraries.empty() && summary.warnings.empty()) {
    summary.warnings.emplace_back(
        "no process of the command was seen to load NVRTC. One that has it linked in, or is started without "
        "LD_PRELOAD, "
        "gets round the shim");
  }
  if (common.json) {
    Json result = summary_json(summary, status);
    if (status != 0) result["error"] = common.pattern.options.flags.front() + " " + describe_exit(status);
    put_json(result);
    return status;
  }
  if (with_summary) put(stderr, summary.describe());
  for (const std::string& warning : summary.warnings) host().on_warning(warning);
  return status;
}

}  // namespace

int exec(const Common& common, bool with_summary) {
  const Config settings_are_checked(common.settings);  // Here a wrong one is an error; in the command, only a warning.
  const int status = run_and_report(common, with_summary);
  if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
  const rlimit no_core_file{0, 0};  // The command's is the one that is wanted.
  ::setrlimit(RLIMIT_CORE, &no_core_file);
  std::signal(WTERMSIG(status), SIG_DFL);
  std::raise(WTERMSIG(status));
  return 128 + WTERMSIG(status);
}

}  // namespace preheat::cli
