#include "util/text.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "util/fail.hpp"

namespace preheat {
namespace {

using namespace std::string_view_literals;

struct WideEncoding {
  std::size_t width;
  bool big_endian;
};

void append_utf8(std::string& out, std::uint32_t code) {
  if (code < 0x80) {
    out += static_cast<char>(code);
    return;
  }
  const int trailing = 1 + static_cast<int>(code >= 0x800) + static_cast<int>(code >= 0x10000);
  out += static_cast<char>((0xFF80U >> trailing) | (code >> (6 * trailing)));
  for (int i = trailing - 1; i >= 0; --i) out += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3FU));
}

/// With no byte-order mark, the zeros around the first character give the encoding away: code starts in ASCII.
std::optional<WideEncoding> detect_wide(std::string_view bytes) {
  if (bytes.size() >= 4 && bytes[0] != 0 && bytes.substr(2, 2) == "\0\0"sv && (bytes[1] == 0 || bytes[1] == '\xFE')) {
    return WideEncoding{4, false};
  }
  if (bytes.size() >= 4 && bytes.starts_with("\0\0"sv) && bytes[3] != 0) return WideEncoding{4, true};
  if (bytes.starts_with("\xFF\xFE")) return WideEncoding{2, false};
  if (bytes.starts_with("\xFE\xFF")) return WideEncoding{2, true};
  if (bytes.size() >= 2 && (bytes[0] == 0) != (bytes[1] == 0)) return WideEncoding{2, bytes[0] == 0};
  return std::nullopt;
}

std::string from_wide(std::string_view bytes, WideEncoding encoding, std::string_view what) {
  const auto unit_at = [&](std::size_t at) {
    if (at + encoding.width > bytes.size()) {
      reject("{} looks like UTF-{} but ends in the middle of a character", what, encoding.width * 8);
    }
    std::uint32_t unit = 0;
    for (std::size_t i = 0; i < encoding.width; ++i) {
      unit = (unit << 8) | static_cast<std::uint8_t>(bytes[at + (encoding.big_endian ? i : encoding.width - 1 - i)]);
    }
    return unit;
  };
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += encoding.width) {
    std::uint32_t code = unit_at(at);
    if (encoding.width == 2 && code >> 10 == 0x36 && unit_at(at + 2) >> 10 == 0x37) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10) + (unit_at(at) & 0x3FF);
    }
    if (code > 0x10FFFF || code >> 11 == 0x1B) {
      reject("{} looks like UTF-{} but has no valid character at byte {}", what, encoding.width * 8, at);
    }
    append_utf8(text, code);
  }
  return text;
}

/// The length of the UTF-8 character that starts `text`, or 0 if none does.
std::size_t utf8_length(std::string_view text) {
  const auto lead = static_cast<std::uint8_t>(text[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const std::size_t length = 2U + static_cast<std::size_t>(lead >= 0xE0) + static_cast<std::size_t>(lead >= 0xF0);
  const auto continues = [](char c) { return (static_cast<std::uint8_t>(c) & 0xC0) == 0x80; };
  return text.size() >= length && std::ranges::all_of(text.substr(1, length - 1), continues) ? length : 0;
}

/// Bytes that are not UTF-8 are taken for Latin-1 one by one, which also mends a file edited in both.
std::string to_utf8_with_lf(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    std::size_t length = utf8_length(bytes);
    if (bytes[0] == '\r') {
      text += '\n';
      length = bytes.starts_with("\r\n") ? 2 : 1;
    } else if (length == 0) {
      append_utf8(text, static_cast<std::uint8_t>(bytes[0]));
      length = 1;
    } else {
      text += bytes.substr(0, length);
    }
    bytes.remove_prefix(length);
  }
  return text;
}

bool is_plain_ascii(std::string_view bytes) {
  unsigned char unusual = 0;  // No early exit, so that the loop vectorises: every header passes through here.
  for (const char c : bytes) {
    unusual |= static_cast<unsigned char>(static_cast<signed char>(c) <= 0) | static_cast<unsigned char>(c == '\r');
  }
  return unusual == 0;
}

}  // namespace

std::string decode_text(std::string bytes, std::string_view what) {
  if (!is_plain_ascii(bytes)) {
    if (const auto encoding = detect_wide(bytes)) bytes = from_wide(bytes, *encoding, what);
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    std::string_view rest = bytes;
    while (rest.starts_with(byte_order_mark)) rest.remove_prefix(byte_order_mark.size());
    while (rest.ends_with('\0')) rest.remove_suffix(1);  // A C string's end, taken along with it.
    bytes = to_utf8_with_lf(rest);
    if (const std::size_t at = bytes.find('\0'); at != std::string::npos) {
      reject("{} is not text: line {} holds a NUL byte", what,
             1 + std::ranges::count(std::string_view(bytes).substr(0, at), '\n'));
    }
  }
  if (bytes.ends_with('\x1A')) bytes.pop_back();  // The end-of-file mark of DOS tools.
  return bytes;
}

}  // namespace preheat
