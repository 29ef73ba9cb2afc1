// The command `fuse`, which schedules and compiles a fusion for inputs that are only described.
#include <preheat/pack.hpp>

#include "frontends/cli/commands.hpp"
#include "frontends/cli/report.hpp"
#include "kernels/fusion/input_description.hpp"
#include "kernels/fusion/scheduler.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat::cli {

int fuse(CommonFlags common, FuseFlags flags) {
  check_output(flags.output, {});
  std::vector<std::string> names;
  std::vector<fusion::InputDescription> described;
  for (const std::string_view input : flags.inputs) {
    const std::size_t equals = input.find('=');
    if (equals == nowhere) reject("--input is '{}'; expected NAME=DTYPE[SIZES], such as x=bf16[4096,4096]", input);
    names.emplace_back(trim(input.substr(0, equals)));
    described.emplace_back(names.back(), input.substr(equals + 1));
  }
  std::vector<FusionInput> inputs;
  inputs.reserve(described.size());
  for (const fusion::InputDescription& each : described) inputs.push_back(each.input());

  flags.options.arch = common.pattern.options.arch;
  if (!flags.pack.empty()) common.settings.pack_mode = PackMode::off;  // Do not copy stale code from an old pack.
  const Fusion fusion(Graph::parse(flags.expression, names), flags.options, Compiler(common.settings));
  const FusionPlan plan = fusion.explain(inputs);
  const Report report(common.json);
  if (!plan.executor) {
    report.refusal(fusion.graph(), plan, fusion::no_executor_error(plan));
    return exit_failed;
  }
  FusionWork work{.types = fusion.output_types(inputs), .output = flags.output, .pack = flags.pack};
  std::optional<PackCapture> capture;
  if (!flags.pack.empty()) capture.emplace(flags.pack);
  if (!flags.explain) work.artifact = fusion.compile(inputs);
  if (work.artifact && !flags.output.empty()) work.artifact->save(flags.output);
  if (flags.all || capture) work.kernels = fusion.compile_all(inputs).size();
  if (capture) capture->finish();
  report.fusion(fusion.graph(), plan, work);
  return exit_done;
}

}  // namespace preheat::cli
