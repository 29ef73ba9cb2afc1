#pragma once

#include <cstdio>
#include <string_view>

#include <nlohmann/json.hpp>

namespace preheat::cli {

using Json = nlohmann::ordered_json;

/// Prints whole lines.
inline void put(std::FILE* stream, std::string_view text) {
  if (text.empty()) return;
  std::fwrite(text.data(), 1, text.size(), stream);
  if (!text.ends_with('\n')) std::fputc('\n', stream);
  std::fflush(stream);
}

inline void put_json(const Json& value) { put(stdout, value.dump(-1, ' ', false, Json::error_handler_t::replace)); }

inline void put_result(bool json, const Json& value, std::string_view text) {
  if (json) {
    put_json(value);
  } else {
    put(stdout, text);
  }
}

}  // namespace preheat::cli
