// The format of keys and stored records: a list of labelled fields, each written as "LABEL SIZE:VALUE\n" with SIZE in
// decimal. A value may hold any bytes, including another list of fields. A key is the hash of such a list, which lets
// `preheat explain` print a key, and say in which field the nearest entry's differs.
//
// Readers skip labels that they do not know. Packs contain this format, so it must never change.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace preheat {

/// Builds a list of fields. Because each value carries its size, two different lists never give the same text, as "ab"
/// + "c" and "a" + "bc" would if values were just concatenated.
class Fields {
 public:
  /// Appends a field. The label must not contain a colon.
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

  /// Returns the value as a decimal number. Throws if it is not one, or is greater than `max`.
  [[nodiscard]] std::uint64_t number(std::uint64_t max) const;
  friend auto operator<=>(const Field&, const Field&) = default;
};

/// Splits `text` into fields, which are views into it. Throws if it is malformed.
std::vector<Field> parse_fields(std::string_view text);
/// Returns the value of the first field with this label, or an empty one if there is none.
std::string_view value_of(const std::vector<Field>& fields, std::string_view label);

}  // namespace preheat
