#include "compile/nvrtc/pch/flag_effects.hpp"

#include <algorithm>

#include "cuda/toolchain/options.hpp"

namespace preheat {

FlagEffects::FlagEffects(const Request& request, const std::string& appended_flags)
    : debug(request.options.debug), lto(request.emit == Emit::ltoir), line_info(request.options.line_info) {
  std::vector<Flag> flags = parse_flags(request.options.flags);
  std::ranges::move(parse_flags(split_command_line(appended_flags)), std::back_inserter(flags));
  std::ranges::move(host_compiler_flags(flags), std::back_inserter(flags));
  const auto is_relative = [](const std::string& path) { return !path.starts_with('/'); };
  for (const Flag& flag : flags) {
    if (flag.has(trait::nvcc_only)) continue;
    if (flag_against_pch.empty() && flag.has(trait::no_pch)) flag_against_pch = flag.spelling();
    line_info = line_info || flag.is("--generate-line-info");
    debug = debug || (flag.has(trait::line_tables) && !flag.is("--generate-line-info"));
    lto = lto || flag.is("--dlink-time-opt") || flag.is("--lto") || flag.is("--gen-opt-lto");
    includes_header = includes_header || flag.is("--pre-include");
    has_relative_path = has_relative_path || (flag.has(trait::path) && std::ranges::any_of(flag.items(), is_relative));
  }
}

bool acts_after_parsing(const std::string& word) {
  const Flag flag = parse_flags({&word, 1}).front();
  return flag.has(trait::after_parsing) && !flag.lacks_value();
}

}  // namespace preheat
