// The command `coop`, which compiles CUB's primitives into a bundle of LTO-IR and writes its header.
#include <preheat/bundle.hpp>

#include "frontends/cli/commands.hpp"
#include "frontends/cli/output.hpp"
#include "frontends/cli/report.hpp"
#include "kernels/coop/catalogue.hpp"
#include "util/fail.hpp"
#include "util/file.hpp"

namespace preheat::cli {

int make_bundle(const CommonFlags& common, CoopFlags flags) {
  if (flags.list) {
    const std::string table = coop::describe_catalogue();
    print_result(common.json, {{"ok", true}, {"table", table}}, table);
    return exit_done;
  }
  for (const std::string& output : {flags.output, flags.header}) check_output(output, common.file);
  if (!flags.output.empty() && !flags.header.empty() &&
      fs::absolute(flags.output).lexically_normal() == fs::absolute(flags.header).lexically_normal())
    reject("the bundle and its header would both be {}", flags.output);
  if (!common.file.empty()) flags.bundle.source = Input::from_file(common.file);
  flags.bundle.options = common.pattern.options;
  const Bundle bundle(flags.specs, std::move(flags.bundle), Compiler(common.settings));
  if (!flags.output.empty()) bundle.artifact().save(flags.output);
  if (!flags.header.empty()) write_output(flags.header, bundle.header());
  Report(common.json).bundle({common.file, flags.output}, bundle);
  return exit_done;
}

}  // namespace preheat::cli
