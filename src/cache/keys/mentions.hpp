#pragma once

#include <map>
#include <string>
#include <string_view>

#include <preheat/request.hpp>

namespace preheat {

/// What a request and the user's own headers mention, of that which makes a result depend on when or where it is made.
class Mentions {
 public:
  /// If it is known which in-memory headers were `read`, the text of the others is not searched.
  explicit Mentions(const Request& request, const std::map<std::string, std::string>* read = nullptr);
  void add_file(const std::string& path);

  /// Such as "__TIME__"; empty if there is none.
  [[nodiscard]] const std::string& time_macro() const { return time_macro_; }
  /// `__FILE__` or its kin.
  [[nodiscard]] bool file_macro() const { return file_macro_; }
  /// A macro that may hide one.
  [[nodiscard]] bool assertion() const { return assertion_; }

  /// Whether a directive or a flag may hold the last part of `folder`, as any path from outside into it must.
  [[nodiscard]] bool leads_into(const std::string& folder) const;
  /// Whether one holds the whole of it.
  [[nodiscard]] bool spells(const std::string& folder) const;

 private:
  void add_text(std::string_view text);
  void add_names(std::string_view text);

  std::string time_macro_;
  bool file_macro_ = false;
  bool assertion_ = false;
  bool computed_include_ = false;
  std::string directives_;  ///< Those with a slash.
  mutable std::map<std::string, bool> answers_;
};

}  // namespace preheat
