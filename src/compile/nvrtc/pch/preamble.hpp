#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include <preheat/request.hpp>

#include "compile/nvrtc/call/call_style.hpp"
#include "compile/worker/protocol.hpp"
#include "util/lexer.hpp"

namespace preheat {

using Names = std::set<std::string, std::less<>>;

/// A function that `Preamble::rewrite` defines after a PCH. The names of the macros and of the header that it adds
/// start with this too.
constexpr std::string_view resume_function = "__preheat_resume";

/// Whether the log or the code names something that `Preamble::rewrite` added, as when a diagnostic cites a declaration
/// of the preamble. Then the reply is not that of a plain compile.
bool shows_rewrite(const Reply& reply);

/// The start of a source, up to the end that compile/nvrtc/pch/extent.hpp finds for it, together with its -D macros.
///
/// NVRTC precompiles only the directives that stand ahead of the main file's code and outside any open #if. So an #if
/// that is open at the preamble's end is closed there and opened again after the PCH, and a preamble that holds code or
/// a #line is moved to an in-memory header, which the source includes in its place.
///
/// A macro is *movable* if it is defined once, by -D or in the preamble, and nothing else there names it. Unless the
/// headers read it, it can be left out of the PCH and set *late*, just after it; variants then share that PCH. An
/// include guard moves together with its #ifndef.
class Preamble {
 public:
  /// `request` is normalised. `appended_flags` are those that NVRTC takes from its environment.
  Preamble(const Request& request, const std::string& appended_flags, CallStyle style = CallStyle::managed);

  /// Why there can be no PCH; empty if there can.
  [[nodiscard]] const std::string& no_pch_reason() const { return no_pch_reason_; }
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

  /// The name of the in-memory header that the preamble moves to; empty if it stays in the source.
  [[nodiscard]] const std::string& header_name() const { return header_name_; }
  struct Rewritten {
    std::string source;
    std::string header{};  ///< The text of `header_name`, if the source now includes it.
  };
  /// `source` as the compiler is to see it: with `late` set after the preamble, and every line number as it was.
  [[nodiscard]] Rewritten rewrite(const std::string& source, const Names& late, PchAction action) const;
  /// A whole source that has the same preamble as `source`, and nothing else to compile.
  [[nodiscard]] std::string as_source(const std::string& source) const;
  /// Takes the traces of `rewrite`, and of the layout of the source that made the PCH, out of a log.
  [[nodiscard]] std::string restore_log(const std::string& log, const std::string& maker,
                                        const std::map<std::string, int>& makers_lines) const;
  /// The line of each macro that the preamble defines.
  [[nodiscard]] std::map<std::string, int> macro_lines() const;

 private:
  /// A conditional group that is open at the preamble's end, by the indices of two directives.
  struct Group {
    std::size_t opener;  ///< Its #if.
    std::size_t branch;  ///< The #if, #elif or #else of the branch that the preamble ends in.
  };

  void find_open_groups();
  /// Whether the directive is the #ifndef of an include guard that could move.
  [[nodiscard]] bool opens_guard(std::size_t index) const;
  void find_movable(const std::string& other_flags);
  /// Fills `owners_`, and adds to `fixed` the names that other directives, or the code, mention.
  void find_owners(Names& fixed);

  /// What goes into the PCH: the preamble without the directives of `late`, and with its open groups closed.
  [[nodiscard]] std::string early_part(std::string_view source, const Names& late) const;
  /// What follows the PCH: the preamble's lines again, empty but for `late`, #line and the open groups.
  [[nodiscard]] std::string late_part(std::string_view source, const Names& late) const;
  /// What stands in the late part for each directive of an open group, by its index.
  [[nodiscard]] std::map<std::size_t, std::string> reopenings() const;

  std::string no_pch_reason_;
  std::vector<Directive> directives_;
  std::vector<std::string> owners_;  ///< For each directive, the macro that it would move with, if any.
  std::map<std::string, std::string> defines_;
  Names movable_;
  std::vector<Group> open_groups_;  ///< The outermost is first.
  std::string guard_;               ///< The macro of the outermost, if that is an include guard.
  std::string header_name_;
  /// Debug information and LTO-IR name a lambda by how many lines the compiler had read before it, headers included.
  /// For those outputs the preamble's layout is part of the PCH, and `rewrite` evens out that count.
  bool counts_lines_ = false;
};

}  // namespace preheat
