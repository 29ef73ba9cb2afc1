#include "util/scanner.hpp"

#include <algorithm>
#include <functional>

#include "util/fail.hpp"
#include "util/lexer.hpp"

namespace preheat {

std::size_t Scanner::next() { return at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size()); }

bool Scanner::accept(std::string_view symbol) {
  const bool found = rest().starts_with(symbol);
  at_ += found ? symbol.size() : 0;
  return found;
}

void Scanner::expect(std::string_view symbol) {
  if (!accept(symbol)) stop(at_, fmt::format("expected '{}'", symbol));
}

std::string_view Scanner::word() {
  const std::string_view name = leading_identifier(rest());
  at_ += name.size();
  return name;
}

void Scanner::stop(std::size_t offset, std::string_view message) const {
  // Columns count UTF-8 characters, not bytes, and the excerpt is not cut inside a character.
  const auto is_continuation_byte = [](char c) { return (static_cast<unsigned char>(c) & 0xC0U) == 0x80; };
  const auto characters = [&](std::size_t from) {
    return std::ranges::count_if(text_.substr(from, offset - from), std::not_fn(is_continuation_byte));
  };
  constexpr std::size_t context_bytes = 60;
  std::size_t first = offset - std::min(offset, context_bytes);
  std::size_t last = std::min(offset + context_bytes, text_.size());
  while (first < offset && is_continuation_byte(text_[first])) ++first;
  while (last < text_.size() && is_continuation_byte(text_[last])) ++last;
  std::string shown(text_.substr(first, last - first));
  std::ranges::replace_if(shown, [](char c) { return static_cast<unsigned char>(c) < ' '; }, ' ');
  reject("column {} of {}: {}\n  {}\n  {:>{}}", characters(0) + 1, what_, message, shown, '^', characters(first) + 1);
}

}  // namespace preheat
