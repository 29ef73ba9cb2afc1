#pragma once

#include <string_view>
#include <type_traits>

#include <preheat/error.hpp>

namespace preheat {

/// Reads one of the small languages that users write, and points at the column of what is wrong.
class Scanner {
 public:
  /// `what` names the text in errors, as "the expression".
  Scanner(std::string_view text, std::string_view what) : text_(text), what_(what) {}

  /// Passes over space, and returns the place of what follows.
  std::size_t next();
  /// All from there on.
  std::string_view rest() { return text_.substr(next()); }
  void go_to(std::size_t place) { at_ = place; }

  bool accept(std::string_view symbol);
  void expect(std::string_view symbol);
  /// Empty unless an identifier follows.
  std::string_view word();

  [[noreturn]] void stop(std::size_t place, std::string_view complaint) const;
  /// Gives what `build` rejects a column.
  template <class Build>
  [[nodiscard]] std::invoke_result_t<Build> at(std::size_t place, Build build) const {
    try {
      return build();
    } catch (const Error& error) {
      stop(place, error.message());
    }
  }

 private:
  std::string_view text_;
  std::string_view what_;
  std::size_t at_ = 0;
};

}  // namespace preheat
