#include "pch/flag_effects.hpp"

#include <algorithm>
#include <array>

#include "base/strings.hpp"
#include "model/request.hpp"

namespace preheat {

FlagEffects::FlagEffects(const Request& request, const std::string& other_flags)
    : debug(request.options.debug), lto(request.emit == Emit::ltoir), line_info(request.options.line_info) {
  for (const std::string_view flag : split(other_flags, ' ')) {
    if (!flag.starts_with('-') || flag.starts_with("-D") || flag.starts_with("-U")) continue;
    const std::string_view name = flag.substr(0, flag.starts_with("-I") ? 2 : flag.find('='));
    if (rules_out_pch.empty() && (contains(name, "pch") || is_timing_flag(name))) rules_out_pch = name;
    debug = debug || name == "-G" || contains(name, "debug");
    lto = lto || contains(name, "lto") || contains(name, "link-time");
    line_info = line_info || contains(name, "lineinfo") || contains(name, "line-info");
    names_headers = names_headers || name == "-I" || contains(name, "-include");
  }
}

bool acts_after_parsing(std::string_view flag) {
  return std::ranges::any_of(
      std::array{"-frandom-seed=", "--frandom-seed=", "-maxrregcount=", "--maxrregcount=", "-Xptxas=",
                 "--ptxas-options=", "-split-compile=", "--split-compile=", "-Ofc=", "--Ofast-compile="},
      [&](const char* name) { return flag.starts_with(name); });
}

}  // namespace preheat
