#include "compile/nvrtc/call/invocation.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "compile/nvrtc/call/nvrtc_flags.hpp"
#include "compile/request/flags.hpp"
#include "compile/request/log.hpp"
#include "compile/request/request.hpp"
#include "cuda/toolchain/target.hpp"
#include "cuda/types/signature.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

std::vector<std::string> default_flags(const Request& request) {
  const Options& options = request.options;
  const Target target = Target::parse(options.arch);
  std::vector<std::string> flags{"-arch=" + (request.emit == Emit::cubin ? target.real() : target.virtual_name()),
                                 fmt::format("-std=c++{}", options.std),
                                 fmt::format("--pre-include={}", probe_header_name)};
  const auto add_if = [&](bool wanted, const char* flag) {
    if (wanted) flags.emplace_back(flag);
  };
  add_if(request.emit == Emit::ltoir, "-dlto");
  add_if(options.debug, "-G");
  add_if(options.line_info && !options.debug, "-lineinfo");
  add_if(options.fast_math, "--use_fast_math");
  add_if(options.relocatable, "-rdc=true");
  add_if(options.default_device, "-default-device");
  add_if(options.long_int64, "-D__PREHEAT_LONG_INT64");
  if (options.max_registers) flags.push_back(fmt::format("--maxrregcount={}", *options.max_registers));
  return flags;
}

/// Tells whether a folder holds the host's C or C++ library, whose headers count on a host compiler. glibc's, for one,
/// define `__attribute__` away for any other, and with it `__global__`.
bool holds_host_library(const fs::path& folder) {
  return std::ranges::any_of(std::array{"features.h", "sys/cdefs.h", "bits/stl_vector.h", "stdint-gcc.h"},
                             [&](const char* sign) { return is_file(folder / sign); }) &&
         std::ranges::any_of(std::array{"stdio.h", "sys/types.h", "cstdio", "stdarg.h"},
                             [&](const char* sign) { return is_file(folder / sign); });
}

}  // namespace

// Our fixes come first, since each wraps whichever copy of a library's header is found after it. Then come the user's
// headers. Our standard headers precede the toolchain's, which on Debian lie among the host's C headers.
std::vector<fs::path> search_path(const Request& request, const Toolchain& toolchain) {
  std::vector<fs::path> users = request.options.include_dirs;
  std::ranges::copy(system_include_dirs(request.options), std::back_inserter(users));
  std::vector<fs::path> path{fmt::format("{}fixes", virtual_root)};
  std::vector<fs::path> hosts;
  for (const fs::path& folder : users) {
    if (folder.native().starts_with(fmt::format("{}fixes/", virtual_root))) {
      path.insert(path.begin(), folder);  // A route has added it.
    } else {
      (holds_host_library(request.directory / folder) ? hosts : path).push_back(folder);
    }
  }
  path.emplace_back(fmt::format("{}std", virtual_root));
  for (const HeaderFolder& folder : toolchain.include_dirs) path.push_back(folder.path);
  path.insert(path.end(), hosts.begin(), hosts.end());
  return path;
}

std::vector<std::string> compiler_flags(const Request& request, CallStyle style, const Toolchain& toolchain,
                                        const Defines& defines) {
  const Options& options = request.options;
  const bool verbatim = style == CallStyle::verbatim;
  std::vector<std::string> flags = verbatim ? std::vector<std::string>() : default_flags(request);
  for (const auto& [name, value] : defines)
    flags.push_back(fmt::format("-D{}={}", name, verbatim ? value : macro_value(value)));
  for (const fs::path& folder : verbatim ? options.include_dirs : search_path(request, toolchain))
    flags.push_back("-I" + folder.native());
  std::ranges::copy(verbatim ? options.flags : nvrtc_flags(request, toolchain.cuda.version()),
                    std::back_inserter(flags));
  return flags;
}

Task bare_task(const Request& request, CallStyle style, bool measure_pointees) {
  Task task;
  task.name = request.name;
  task.directory = request.directory;
  task.expressions = request.kernels;
  task.emit = request.emit;
  task.verbatim = style == CallStyle::verbatim;
  if (task.verbatim) return task;

  task.headers[probe_header_name] = probe_header();
  for (const std::string& kernel : request.kernels) {
    for (std::string& probe : probe_expressions(kernel, measure_pointees)) task.expressions.push_back(std::move(probe));
  }
  for (const std::string& fact : request.facts) task.expressions.push_back(fact_expression(fact));
  task.seed = seed_of(request);
  return task;
}

std::map<std::string, Symbol, std::less<>> read_symbols(const Request& request,
                                                        const std::vector<std::string>& symbols) {
  std::map<std::string, Symbol, std::less<>> result;
  for (std::size_t i = 0; i < request.kernels.size(); ++i) {
    const auto answers = std::span(symbols).subspan(request.kernels.size() + (i * probes_per_kernel));
    result[request.kernels[i]] = read_probes(symbols.at(i), answers.first<probes_per_kernel>());
  }
  return result;
}

std::map<std::string, Fact, std::less<>> read_facts(const Request& request, const std::vector<std::string>& symbols) {
  std::map<std::string, Fact, std::less<>> facts;
  std::size_t next = request.kernels.size() * (1 + probes_per_kernel);
  for (const std::string& fact : request.facts) facts[fact] = read_fact(fact, symbols.at(next++));
  return facts;
}

std::string without_probe_diagnostics(const Request& request, std::string_view log) {
  return drop_diagnostics(log, [&](std::string_view diagnostic) {
    // NVRTC gives each expression a line of a file of its own, and cites it in these two ways.
    const std::size_t context = diagnostic.find(" of __nv_name_map");
    const std::string_view before = diagnostic.substr(0, context);
    const auto line = parse_unsigned(before.substr(before.rfind(' ') + 1));
    return contains(diagnostic, "__preheat_probe") ||
           (context != std::string_view::npos && line > request.kernels.size());
  });
}

}  // namespace preheat
