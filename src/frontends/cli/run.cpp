// The command `run`, which compiles a kernel, launches it on .npy arrays and numbers, and saves what it writes.
#include <algorithm>

#include <preheat/compiler.hpp>

#include "frontends/cli/commands.hpp"
#include "frontends/cli/kernel_argument.hpp"
#include "frontends/cli/report.hpp"
#include "kernels/program/arguments.hpp"
#include "util/fail.hpp"

namespace preheat::cli {
namespace {

std::vector<Argument> arguments_of(const std::vector<KernelArgument>& given) {
  std::vector<Argument> arguments(given.size());
  std::ranges::transform(given, arguments.begin(), &KernelArgument::argument);
  return arguments;
}

/// Parses the arguments and checks them as a launch would, so that a mistake is reported even with no GPU.
std::vector<KernelArgument> parse_arguments(const std::string& kernel, const Symbol& symbol,
                                            const std::vector<std::string>& texts) {
  const Signature signature(kernel, symbol.parameters);
  signature.check_count(texts.size());
  std::vector<KernelArgument> given;
  given.reserve(texts.size());
  for (std::size_t i = 0; i < texts.size(); ++i) {
    given.emplace_back(texts[i], symbol.parameters[i], signature.describe_argument(i));
  }
  std::vector<void*> values(texts.size());
  std::vector<std::uint64_t> converted(texts.size());
  signature.bind(arguments_of(given), values.data(), converted.data());
  return given;
}

}  // namespace

int run(const CommonFlags& common, const RunFlags& flags) {
  const std::string& expression = common.pattern.kernels.front();
  const Artifact artifact = Compiler(common.settings).compile(common.request());
  const Kernel kernel(artifact, expression);
  std::vector<KernelArgument> given = parse_arguments(expression, kernel.symbol(), flags.arguments);
  Subject subject{common.file};
  for (const KernelArgument& argument : given) {
    const std::string path = argument.destination(flags.in_place);
    if (path.empty()) continue;
    if (std::ranges::count(subject.written, path) != 0) reject("two arguments would both be saved as {}", path);
    subject.written.push_back(path);
  }

  kernel.load();
  for (KernelArgument& argument : given) argument.upload();
  kernel.launch_with(flags.launch, arguments_of(given));
  Driver::get().check(Driver::get().cuStreamSynchronize(nullptr), "run " + expression);
  for (KernelArgument& argument : given) {
    if (const std::string path = argument.destination(flags.in_place); !path.empty()) argument.save(path);
  }
  Report(common.json).success(subject, artifact);
  return exit_done;
}

}  // namespace preheat::cli
