#include "compile/nvrtc/route/route.hpp"

#include <fmt/core.h>

#include "compile/worker/protocol.hpp"
#include "util/lexer.hpp"

namespace preheat {

std::vector<std::string> Route::nvrtc_flags() const {
  std::vector<std::string> flags;
  flags.reserve(implicit_headers.size() + 3);
  for (const std::string& header : implicit_headers)
    flags.push_back(fmt::format("--pre-include={}{}", virtual_root, header));
  if (hosted) flags.push_back(fmt::format("-I{}fixes/__hosted", virtual_root));
  if (int128) flags.emplace_back("--device-int128");
  if (device_runtime) flags.emplace_back("-rdc=true");
  return flags;
}

std::string tokens_of(std::string_view text) {
  std::string tokens;
  for_each_token(text, [&](std::string_view token) { tokens.append(token).append(" "); });
  return tokens;
}

}  // namespace preheat
