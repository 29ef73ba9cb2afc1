#include "util/fields.hpp"

#include <algorithm>

#include "util/fail.hpp"
#include "util/hash.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// This is far more than the number of headers in any compile. It bounds the memory that a damaged text can make us
/// allocate.
constexpr std::size_t max_field_count = 1 << 20;

}  // namespace

Fields& Fields::add(std::string_view label, std::string_view value) {
  text_.append(label).append(" ").append(std::to_string(value.size())).append(":").append(value).append("\n");
  return *this;
}

std::string Fields::digest() const { return preheat::digest(text_); }

std::uint64_t Field::number(std::uint64_t max) const {
  const auto parsed = parse_unsigned(value);
  if (!parsed || *parsed > max) reject("the field '{:.40}' is not a number from 0 to {}", label, max);
  return *parsed;
}

std::vector<Field> parse_fields(std::string_view text) {
  std::vector<Field> fields;
  while (!text.empty()) {
    const std::size_t colon = text.find(':');
    const std::size_t space = text.substr(0, colon).rfind(' ');
    if (colon == std::string_view::npos || space == std::string_view::npos) reject("a field has no label");
    const auto size = parse_unsigned(text.substr(space + 1, colon - space - 1));
    const std::string_view rest = text.substr(colon + 1);
    if (!size || *size >= rest.size() || rest[*size] != '\n') reject("a field is cut short");
    if (fields.size() == max_field_count) reject("there are more than {} fields", max_field_count);
    fields.push_back({text.substr(0, space), rest.substr(0, *size)});
    text = rest.substr(*size + 1);
  }
  return fields;
}

std::string_view value_of(const std::vector<Field>& fields, std::string_view label) {
  const auto found = std::ranges::find(fields, label, &Field::label);
  return found == fields.end() ? std::string_view() : found->value;
}

}  // namespace preheat
