#include "compile/link/device_runtime.hpp"

#include <algorithm>

#include "compile/link/link.hpp"
#include "compile/link/verdict.hpp"
#include "compile/request/flags.hpp"
#include "cuda/binary/cubin.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Tells whether the request asks for a module that can be loaded, and not for an object to link later.
bool wants_loadable_cubin(const Request& request) {
  return request.emit == Emit::cubin && (!is_relocatable(request.options) ||
                                         std::ranges::any_of(parse_flags(request.options.flags), names_device_runtime));
}

}  // namespace

bool needs_device_runtime(std::string_view log) {
  return contains(log, "requires separate compilation mode") || lacks_device_runtime(log);
}

bool calls_device_runtime(std::string_view code) { return contains(code, device_runtime_prefix); }

bool names_device_runtime(const Flag& flag) {
  return flag.is("--library") && std::ranges::count(flag.items(), "cudadevrt") != 0;
}

void link_device_runtime(const Request& request, Artifact::Contents& contents, CompileServices& services,
                         Timeline& timeline, const WaitOptions& wait_options) {
  if (!wants_loadable_cubin(request) || is_executable_cubin(contents.code)) return;
  const Timeline::Phase phase(timeline, "link");
  Tools& tools = services.tools();
  const Link link(request, {{request.name, Format::cubin, contents.code}}, {}, tools.toolchain.cuda);
  Artifact::Contents linked = link.run(tools.pool, wait_options);
  contents.code = std::move(linked.code);
  contents.log += linked.log;
}

}  // namespace preheat
