// Labelled fields, each "LABEL SIZE:VALUE\n" with SIZE in decimal. Keys are hashed in this form, and stored records
// are written in it, nested where need be. A reader passes over labels that it does not know. Packs hold it, so it
// cannot change.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace preheat {

/// No two different lists of fields give the same text.
class Fields {
 public:
  /// A label holds no colon.
  Fields& add(std::string_view label, std::string_view value);
  Fields& add(std::string_view label, std::uint64_t value) { return add(label, std::to_string(value)); }

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] std::string digest() const;

 private:
  std::string text_;
};

struct Field {
  std::string_view label;
  std::string_view value;

  /// Throws unless the value is a number up to `most`.
  [[nodiscard]] std::uint64_t number(std::uint64_t most) const;
  friend auto operator<=>(const Field&, const Field&) = default;
};

/// Views into `text`. Throws if it is malformed.
std::vector<Field> parse_fields(std::string_view text);
/// The first value with this label; empty if there is none.
std::string_view value_of(const std::vector<Field>& fields, std::string_view label);

}  // namespace preheat
