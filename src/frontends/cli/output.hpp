// Printing a command's result, as text or as one line of JSON.
#pragma once

#include <cstdio>
#include <string_view>

#include <nlohmann/json.hpp>

namespace preheat::cli {

using Json = nlohmann::ordered_json;

/// Prints `text`, ends it with a newline if it has none, and flushes. Empty text prints nothing.
inline void print_lines(std::FILE* stream, std::string_view text) {
  if (text.empty()) return;
  std::fwrite(text.data(), 1, text.size(), stream);
  if (!text.ends_with('\n')) std::fputc('\n', stream);
  std::fflush(stream);
}

/// Prints one line. Bytes that are not UTF-8, as a log or a path may hold, become U+FFFD.
inline void print_json(const Json& value) {
  print_lines(stdout, value.dump(-1, ' ', false, Json::error_handler_t::replace));
}

/// Prints `value` if --json was given, and `text` if not.
inline void print_result(bool json, const Json& value, std::string_view text) {
  if (json) {
    print_json(value);
  } else {
    print_lines(stdout, text);
  }
}

}  // namespace preheat::cli
