// The command `op check`, which checks a kernel's PTX against the contract of docs/operators.md.
#include <fmt/core.h>

#include "cuda/binary/ptx.hpp"
#include "frontends/cli/commands.hpp"
#include "frontends/cli/output.hpp"
#include "kernels/ops/front_ends.hpp"

namespace preheat::cli {

int op_check(const CommonFlags& common, OperatorSpec spec) {
  spec.name = common.file;
  spec.arch = common.pattern.options.arch;
  const ops::CheckReport verdict = ops::check_kernel(spec, common.request().source, Compiler(common.settings));
  const std::string isa = format_ptx_isa(verdict.ptx_info.isa);
  const std::string driver = format_cuda_version(verdict.driver);
  print_result(
      common.json,
      {{"ok", true},
       {"file", common.file},
       {"entry", verdict.ptx_info.entry},
       {"arch", verdict.ptx_info.target.real()},
       {"ptx_isa", isa},
       {"driver", verdict.driver != 0 ? Json(driver) : Json()},
       {"loaded", verdict.loaded}},
      fmt::format(
          "{}: {} keeps the contract, for {}\n  PTX ISA {}, {}\n  {}", common.file, verdict.ptx_info.entry,
          verdict.ptx_info.target.real(), isa,
          verdict.driver != 0 ? "which CUDA " + driver + " loads" : "not held against a driver; name one with --driver",
          verdict.loaded ? "the driver at hand has loaded it" : "not loaded, since no GPU at hand suits it"));
  return exit_done;
}

}  // namespace preheat::cli
