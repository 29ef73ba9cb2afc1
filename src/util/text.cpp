// This file guesses the encoding, and iconv does the converting.
#include "util/text.hpp"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "util/fail.hpp"
#include "util/fork.hpp"

namespace preheat {
namespace {

using namespace std::string_view_literals;

struct WideEncoding {
  int bits;
  bool big_endian;
};

bool is_open(iconv_t descriptor) { return reinterpret_cast<std::intptr_t>(descriptor) != -1; }

/// Owns an iconv descriptor that converts one encoding to UTF-8. Opening and closing one takes a lock inside glibc, so
/// both hold `process_mutex`, which keeps a forked child from inheriting that lock.
class Utf8Converter {
 public:
  Utf8Converter(const std::string& encoding, std::string_view what) {
    load_text_converters();  // The loader's lock must not be taken while `process_mutex` is held.
    const std::scoped_lock lock(process_mutex());
    descriptor_ = ::iconv_open("UTF-8", encoding.c_str());
    if (!is_open(descriptor_)) {
      fail(ErrorKind::system,
           "{} looks like {}, which iconv cannot convert here ({}); save it as UTF-8, or install glibc's gconv modules",
           what, encoding, describe_errno(errno));
    }
  }
  Utf8Converter(const Utf8Converter&) = delete;
  Utf8Converter& operator=(const Utf8Converter&) = delete;
  ~Utf8Converter() {
    const std::scoped_lock lock(process_mutex());
    ::iconv_close(descriptor_);
  }

  /// Appends `bytes` to `text` as UTF-8, and returns how many of them were converted. If that is not all, `errno` is
  /// EILSEQ for an invalid character, or EINVAL for an incomplete one at the end.
  std::size_t append(std::string& text, std::string_view bytes) {
    char* input = const_cast<char*>(bytes.data());
    std::size_t input_left = bytes.size();
    std::size_t output_left = 2 * bytes.size();  // No character of these encodings grows by more.
    text.resize(text.size() + output_left);
    char* output = &text[text.size() - output_left];
    ::iconv(descriptor_, &input, &input_left, &output, &output_left);
    text.resize(text.size() - output_left);
    return bytes.size() - input_left;
  }

 private:
  iconv_t descriptor_ = nullptr;
};

/// Recognises UTF-16 and UTF-32. Even without a byte-order mark, the zero bytes around the first character give the
/// encoding away, because code starts with an ASCII character.
std::optional<WideEncoding> detect_wide(std::string_view bytes) {
  if (bytes.size() >= 4 && bytes[0] != 0 && bytes.substr(2, 2) == "\0\0"sv && (bytes[1] == 0 || bytes[1] == '\xFE')) {
    return WideEncoding{32, false};
  }
  if (bytes.size() >= 4 && bytes.starts_with("\0\0"sv) && bytes[3] != 0) return WideEncoding{32, true};
  if (bytes.starts_with("\xFF\xFE")) return WideEncoding{16, false};
  if (bytes.starts_with("\xFE\xFF")) return WideEncoding{16, true};
  if (bytes.size() >= 2 && (bytes[0] == 0) != (bytes[1] == 0)) return WideEncoding{16, bytes[0] == 0};
  return std::nullopt;
}

std::string from_wide(std::string_view bytes, WideEncoding encoding, std::string_view what) {
  Utf8Converter converter(fmt::format("UTF-{}{}", encoding.bits, encoding.big_endian ? "BE" : "LE"), what);
  std::string text;
  const std::size_t converted = converter.append(text, bytes);
  if (converted == bytes.size()) return text;
  if (errno == EINVAL) reject("{} looks like UTF-{} but ends in the middle of a character", what, encoding.bits);
  reject("{} looks like UTF-{} but has no valid character at byte {}", what, encoding.bits, converted);
}

/// Returns the length of the UTF-8 sequence that starts `text`, or 0 if the bytes do not have the shape of one.
std::size_t utf8_length(std::string_view text) {
  const auto lead = static_cast<std::uint8_t>(text[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const std::size_t length = 2U + static_cast<std::size_t>(lead >= 0xE0) + static_cast<std::size_t>(lead >= 0xF0);
  const auto continues = [](char c) { return (static_cast<std::uint8_t>(c) & 0xC0) == 0x80; };
  return text.size() >= length && std::ranges::all_of(text.substr(1, length - 1), continues) ? length : 0;
}

/// Converts line ends to LF, and takes each byte that is not part of a UTF-8 sequence for Latin-1. Deciding byte by
/// byte also repairs a file that has been edited in both encodings.
std::string to_utf8_with_lf(std::string_view bytes, std::string_view what) {
  std::optional<Utf8Converter> latin1;
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    std::size_t length = utf8_length(bytes);
    if (bytes[0] == '\r') {
      text += '\n';
      length = bytes.starts_with("\r\n") ? 2 : 1;
    } else if (length == 0) {
      if (!latin1) latin1.emplace("ISO-8859-1", what);
      latin1->append(text, bytes.substr(0, 1));
      length = 1;
    } else {
      text += bytes.substr(0, length);
    }
    bytes.remove_prefix(length);
  }
  return text;
}

/// Returns whether the text is ASCII with no NUL and no CR, and so needs no conversion.
bool is_plain_ascii(std::string_view bytes) {
  // Every header passes through here, so the loop has no early exit, which lets it vectorise.
  unsigned char unusual = 0;
  for (const char c : bytes) {
    unusual |= static_cast<unsigned char>(static_cast<signed char>(c) <= 0) | static_cast<unsigned char>(c == '\r');
  }
  return unusual == 0;
}

}  // namespace

void load_text_converters() {
  // glibc keeps a converter while a descriptor uses it, so one descriptor of each is never closed. Threads race for
  // that, because a `call_once` would make a thread that holds the loader's lock wait for one that needs it.
  constexpr std::array encodings{"ISO-8859-1", "UTF-16LE", "UTF-32LE"};
  static std::array<std::atomic<iconv_t>, encodings.size()> kept{};
  for (std::size_t i = 0; i < encodings.size(); ++i) {
    if (kept[i] != nullptr) continue;
    iconv_t opened = ::iconv_open("UTF-8", encodings[i]);
    iconv_t none = nullptr;
    if (!kept[i].compare_exchange_strong(none, opened) && is_open(opened)) ::iconv_close(opened);
  }
}

std::string decode_text(std::string bytes, std::string_view what) {
  if (!is_plain_ascii(bytes)) {
    if (const auto encoding = detect_wide(bytes)) bytes = from_wide(bytes, *encoding, what);
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    std::string_view rest = bytes;
    while (rest.starts_with(byte_order_mark)) rest.remove_prefix(byte_order_mark.size());
    while (rest.ends_with('\0')) rest.remove_suffix(1);  // The text may have come with a C string's terminator.
    bytes = to_utf8_with_lf(rest, what);
    if (const std::size_t at = bytes.find('\0'); at != std::string::npos) {
      reject("{} is not text: line {} holds a NUL byte", what,
             1 + std::ranges::count(std::string_view(bytes).substr(0, at), '\n'));
    }
  }
  if (bytes.ends_with('\x1A')) bytes.pop_back();  // DOS tools mark the end of a file with Ctrl-Z.
  return bytes;
}

}  // namespace preheat
