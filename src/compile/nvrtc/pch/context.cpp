#include "compile/nvrtc/pch/context.hpp"

#include <algorithm>

#include "cuda/toolchain/target.hpp"
#include "util/fail.hpp"

namespace preheat {

const WorkerInfo& await_nvrtc(WorkerGroup& group, const TranslationUnit& unit, Report& report,
                              const WaitOptions& wait_options) {
  std::optional<Timeline::Phase> phase;
  if (!group.is_ready()) phase.emplace(report.timeline, "worker_start");
  const WorkerInfo& info = group.info(wait_options);
  Record& record = report.record;
  record.compiler = "NVRTC " + format_cuda_version(info.cuda_version);
  const std::string& arch = unit.request().options.arch;
  if (std::ranges::count(info.capabilities, Target::parse(arch).capability) == 0) {
    std::string known;
    for (const int capability : info.capabilities) known += fmt::format(" sm_{}", capability);
    record.pch.reset();
    record.pch_reason.clear();
    reject("{} cannot compile for {}; use another release of NVRTC, or a target that this one supports:{}",
           record.compiler, arch, known);
  }
  return info;
}

}  // namespace preheat
