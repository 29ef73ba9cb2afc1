#include <algorithm>

#include <preheat/compiler.hpp>

#include "frontends/cli/commands.hpp"
#include "frontends/cli/operand.hpp"
#include "frontends/cli/report.hpp"
#include "kernels/program/arguments.hpp"
#include "util/fail.hpp"

namespace preheat::cli {
namespace {

std::vector<Argument> arguments_of(const std::vector<Operand>& operands) {
  std::vector<Argument> arguments(operands.size());
  std::ranges::transform(operands, arguments.begin(), &Operand::argument);
  return arguments;
}

/// Finds all that is wrong with the arguments before a GPU is needed.
std::vector<Operand> read_operands(const std::string& kernel, const Symbol& symbol,
                                   const std::vector<std::string>& texts) {
  const Signature signature(kernel, symbol.parameters);
  signature.check_count(texts.size());
  std::vector<Operand> operands;
  operands.reserve(texts.size());
  for (std::size_t i = 0; i < texts.size(); ++i) {
    operands.emplace_back(texts[i], symbol.parameters[i], signature.describe_argument(i));
  }
  std::vector<void*> values(texts.size());
  std::vector<std::uint64_t> converted(texts.size());
  signature.bind(arguments_of(operands), values.data(), converted.data());
  return operands;
}

}  // namespace

int run(const Common& common, const RunFlags& flags) {
  const std::string& expression = common.pattern.kernels.front();
  const Artifact artifact = Compiler(common.settings).compile(common.request());
  const Kernel kernel(artifact, expression);
  std::vector<Operand> operands = read_operands(expression, kernel.symbol(), flags.arguments);
  Subject subject{common.file};
  for (const Operand& operand : operands) {
    const std::string path = operand.destination(flags.in_place);
    if (path.empty()) continue;
    if (std::ranges::count(subject.written, path) != 0) reject("two arguments would both be saved as {}", path);
    subject.written.push_back(path);
  }

  kernel.load();
  for (Operand& operand : operands) operand.upload();
  kernel.launch_with(flags.launch, arguments_of(operands));
  Driver::get().check(Driver::get().cuStreamSynchronize(nullptr), "run " + expression);
  for (Operand& operand : operands) {
    if (const std::string path = operand.destination(flags.in_place); !path.empty()) operand.save(path);
  }
  Report(common.json).success(subject, artifact);
  return exit_done;
}

}  // namespace preheat::cli
