#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include <preheat/request.hpp>

#include "model/lexer.hpp"
#include "worker/protocol.hpp"

namespace preheat {

using Names = std::set<std::string, std::less<>>;

/// A function that `Preamble::rewrite` defines after a PCH. It shows in a result only if a header's macro has changed
/// it.
constexpr std::string_view resume_function = "__preheat_resume";

/// A source's leading directives, up to its last #include ahead of any code, together with its -D macros.
///
/// A macro is *movable* if it is defined once, by -D or in the preamble, and nothing else there names it. Unless the
/// headers read it, it can be left out of the PCH and set *late*, just after it; variants then share that PCH.
class Preamble {
 public:
  /// `request` is normalised. `other_flags` are those that reach the compiler beside its typed options.
  Preamble(const Request& request, const std::string& other_flags);

  /// Why there can be no PCH; empty if there can.
  [[nodiscard]] const std::string& obstacle() const { return obstacle_; }
  /// Its length in the source.
  [[nodiscard]] std::size_t size() const { return directives_.empty() ? 0 : directives_.back().end; }
  /// Whether it may find headers beside the source.
  [[nodiscard]] bool looks_beside_source() const;
  /// Whether it surely takes no way up from there.
  [[nodiscard]] bool looks_only_below() const;

  /// The movable macros, less those that the headers are known to `read`.
  [[nodiscard]] Names late_macros(const Names& read) const;
  /// A digest of all that goes into the PCH when `late` is left out. Comments do not count.
  [[nodiscard]] std::string digest(const Names& late) const;
  /// The -D macros that stay.
  [[nodiscard]] std::map<std::string, std::string> early_defines(const Names& late) const;

  /// `source` as the compiler is to see it: with `late` set after the preamble, and every line number as it was.
  [[nodiscard]] std::string rewrite(const std::string& source, const Names& late, PchAction action) const;
  /// Takes the traces of `rewrite`, and of the layout of the source that made the PCH, out of a log.
  [[nodiscard]] std::string restore_log(const std::string& log, const std::string& maker,
                                        const std::map<std::string, int>& makers_lines) const;
  /// The line of each macro that the preamble defines.
  [[nodiscard]] std::map<std::string, int> macro_lines() const;

 private:
  void find_movable(const std::string& other_flags);
  /// The preamble without the directives of `late`, and those directives with their line numbers.
  [[nodiscard]] std::pair<std::string, std::string> separate(const std::string& source, const Names& late) const;

  std::string obstacle_;
  std::vector<Directive> directives_;
  std::vector<std::string> owners_;  ///< For each directive, the macro that it would move with, if any.
  std::map<std::string, std::string> defines_;
  Names movable_;
  int next_line_ = 0;
  /// Debug information and LTO-IR name a lambda by how many lines the compiler had read before it, headers included.
  /// For those outputs the preamble's layout is part of the PCH, and `rewrite` evens out that count.
  bool counts_lines_;
};

}  // namespace preheat
