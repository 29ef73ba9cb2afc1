// The shared front of the parsers for users' small languages, such as fusion expressions and operator specs.
#pragma once

#include <string_view>
#include <type_traits>

#include <preheat/error.hpp>

namespace preheat {

/// A cursor over a text, for a recursive-descent parser. Its errors quote the text with a caret under the fault.
class Scanner {
 public:
  /// Errors call the text `what`, for example "the expression".
  Scanner(std::string_view text, std::string_view what) : text_(text), what_(what) {}

  /// Skips white space, and returns the offset of what follows.
  std::size_t next();
  /// Skips white space, and returns the rest of the text.
  std::string_view rest() { return text_.substr(next()); }
  void go_to(std::size_t offset) { at_ = offset; }

  /// Consumes `symbol` if it comes next, and returns whether it did.
  bool accept(std::string_view symbol);
  /// Consumes `symbol`, and throws if something else comes next.
  void expect(std::string_view symbol);
  /// Consumes and returns the identifier that comes next. Returns an empty view if there is none.
  std::string_view word();

  /// Throws an error that points at `offset`.
  [[noreturn]] void stop(std::size_t offset, std::string_view message) const;
  /// Returns the result of `build()`. If that throws, the error is thrown again, pointing at `offset`.
  template <class Build>
  [[nodiscard]] std::invoke_result_t<Build> at(std::size_t offset, Build build) const {
    try {
      return build();
    } catch (const Error& error) {
      stop(offset, error.message());
    }
  }

 private:
  std::string_view text_;
  std::string_view what_;
  std::size_t at_ = 0;
};

}  // namespace preheat
