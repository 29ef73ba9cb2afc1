#include "compile/link/linker_flags.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "compile/request/flags.hpp"

namespace preheat {
namespace {

/// Returns a compiler flag in nvJitLink's spelling, or nothing if the flag does not concern the link.
std::vector<std::string> for_linker(const Flag& flag) {
  if (flag.spec == nullptr || flag.spec->for_linker.empty() || flag.lacks_value()) return {};
  const std::string name(flag.spec->for_linker);
  if (flag.is("--ptxas-options")) {
    std::vector<std::string> options = assembler_options(flag);
    for (std::string& option : options) option.insert(0, name);
    return options;
  }
  if (flag.is("--ftz") || flag.is("--prec-div") || flag.is("--prec-sqrt") || flag.is("--fmad"))
    return {name + (is_true(flag) ? "1" : "0")};
  return {name + flag.value};
}

}  // namespace

std::vector<std::string> linker_flags(const Options& options, bool lto) {
  std::vector<std::string> flags{"-arch=" + options.arch, "-no-cache"};
  // A flag replaces any earlier one of the same name, except for those that may be repeated, such as -Xptxas.
  const auto set = [&](const std::string& flag) {
    const std::string name = flag.substr(0, flag.find('=')) + "=";
    if (!name.starts_with("-X") && !name.ends_with("-used="))
      std::erase_if(flags, [&](const std::string& earlier) { return (earlier + "=").starts_with(name); });
    flags.push_back(flag);
  };
  const std::vector<Flag> given = parse_flags(options.flags);
  if (lto) set("-lto");
  if (options.debug) set("-g");
  if (options.line_info && !options.debug) set("-lineinfo");
  if (options.max_registers) set(fmt::format("-maxrregcount={}", *options.max_registers));
  if (options.fast_math || find_flag(given, "--use_fast_math") != nullptr) {
    for (const char* flag : {"-ftz=1", "-prec-div=0", "-prec-sqrt=0", "-fma=1"}) set(flag);
  }
  for (const Flag& flag : given) std::ranges::for_each(for_linker(flag), set);
  std::ranges::for_each(options.link_flags, set);
  return flags;
}

}  // namespace preheat
