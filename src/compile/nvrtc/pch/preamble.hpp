// Splits a source into the part that goes into a PCH and the part that follows it. compile.hpp defines the terms.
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

using MacroSet = std::set<std::string, std::less<>>;

/// This is the name of an empty function that `Preamble::rewrite` defines after a PCH. The names of the macros and of
/// the header that it adds start with it too, so one search finds any trace of the rewrite.
constexpr std::string_view resume_function = "__preheat_resume";

/// Tells whether the log or the code names something that `Preamble::rewrite` added, as when a diagnostic cites a
/// declaration of the preamble. If so, the reply is not that of a plain compile.
bool mentions_rewrite(const Reply& reply);

/// Holds the start of a source, up to the end that `find_preamble` chooses, together with the request's -D macros. It
/// rewrites the source so that NVRTC can precompile that start, and so that as many sources as possible share the PCH.
///
/// NVRTC precompiles only the directives that stand ahead of the main file's code and outside any open #if. So an #if
/// that is open at the preamble's end is closed there and opened again after the PCH. A preamble that holds code or a
/// #line is moved to an in-memory header, which the source includes in its place.
///
/// NVRTC also refuses a PCH if any -D or leading #define differs, which would give each tile size a PCH of its own. So
/// macros are moved out where that is safe. A macro is *movable* if it is defined once, by -D or in the preamble, and
/// nothing else there names it. A default under #ifndef, and an include guard, move together with their #ifndef. The
/// caller says which movable macros are *late*. With ROWS late, the source on the left becomes the one on the right:
///
///     #define ROWS 4
///     #include <cub/cub.cuh>          #include <cub/cub.cuh>      the early part, which is precompiled
///                                     #pragma nv_hdrstop
///                                     #line 1                     the late part, which restores the line numbers
///                                     #define ROWS 4
///
///     __global__ void kernel...       __global__ void kernel...   the rest of the source, unchanged
class Preamble {
 public:
  /// `request` is normalised. `appended_flags` are those that NVRTC takes from its environment.
  Preamble(const Request& request, const std::string& appended_flags, CallStyle style = CallStyle::managed);

  /// Returns why the source can have no PCH, or an empty string if it can have one.
  [[nodiscard]] const std::string& no_pch_reason() const { return no_pch_reason_; }
  /// Returns the preamble's length in the source, in bytes.
  [[nodiscard]] std::size_t size() const { return directives_.empty() ? 0 : directives_.back().end; }
  /// Tells whether the preamble may search the source's own folder for a header, as a quoted #include does.
  [[nodiscard]] bool looks_beside_source() const;
  /// Tells whether such a search is sure to stay within that folder: no path has "..", and none can come from a macro.
  [[nodiscard]] bool looks_only_below() const;

  /// Returns the movable macros, except those that the headers are known to `read`.
  [[nodiscard]] MacroSet late_macros(const MacroSet& read) const;
  /// Returns a digest of all that the preamble puts into the PCH when `late` is left out. Comments do not count, and
  /// line numbers count only where they could change the result.
  [[nodiscard]] std::string digest(const MacroSet& late) const;
  /// Returns the -D macros that are not late, and so stay on the command line.
  [[nodiscard]] std::map<std::string, std::string> early_defines(const MacroSet& late) const;

  /// Returns the name of the in-memory header that the preamble moves to, or an empty string if it stays in the source.
  [[nodiscard]] const std::string& header_name() const { return header_name_; }
  struct Rewritten {
    std::string source;
    std::string header{};  ///< The text of `header_name`, if the source now includes it.
  };
  /// Returns `source` as the compiler is to see it for `action`: with `late` defined after the preamble, and with every
  /// line number as it was.
  [[nodiscard]] Rewritten rewrite(const std::string& source, const MacroSet& late, PchAction action) const;
  /// Returns a complete source that has the same preamble as `source`, and nothing else to compile.
  [[nodiscard]] std::string standalone_source(const std::string& source) const;
  /// Corrects the places that a log's warnings about redefined macros cite. A late -D gets no line, as on the command
  /// line. A macro in the PCH gets its line in this source, in place of its line in the source that created the PCH.
  [[nodiscard]] std::string restore_log(const std::string& log, const std::string& creator_name,
                                        const std::map<std::string, int>& creator_macro_lines) const;
  /// Returns the line of each macro that the preamble defines.
  [[nodiscard]] std::map<std::string, int> macro_lines() const;

 private:
  /// Describes a conditional that is still open at the preamble's end, by two indices into `directives_`.
  struct OpenConditional {
    std::size_t opener;  ///< Its #if, #ifdef or #ifndef.
    std::size_t branch;  ///< The directive that starts the branch in which the preamble ends. It may be the opener.
  };

  void find_open_conditionals();
  /// Tells whether the directive at `index` is the #ifndef of an include guard that could be moved.
  [[nodiscard]] bool opens_guard(std::size_t index) const;
  /// Fills `movable_`. A macro that any of `other_flags` names is not movable.
  void find_movable_macros(const std::string& other_flags);
  /// Fills `moves_with_`, and adds the macros that the preamble defines to `movable_`. Adds to `immovable` those that
  /// cannot move after all, such as the names that any other directive or the code mentions.
  void assign_directives_to_macros(MacroSet& immovable);

  /// Returns the text that goes into the PCH: the preamble without the directives of `late` and without #line, and with
  /// its open conditionals closed.
  [[nodiscard]] std::string early_part(std::string_view source, const MacroSet& late) const;
  /// Returns the text that follows the PCH. It defines the late -D macros, and then repeats the preamble's lines, all
  /// blank except the directives of `late`, any #line, and those that reopen the conditionals.
  [[nodiscard]] std::string late_part(std::string_view source, const MacroSet& late) const;
  /// Returns the directives that reopen the open conditionals in the late part, by the index of the directive that each
  /// replaces. They test macros that the early part sets, since the headers may have changed what the original tested.
  [[nodiscard]] std::map<std::size_t, std::string> reopening_directives() const;

  std::string no_pch_reason_;
  std::vector<Directive> directives_;
  /// For each directive, names the macro with which it moves if that macro is late. The name is empty if there is none.
  std::vector<std::string> moves_with_;
  std::map<std::string, std::string> defines_;
  MacroSet movable_;
  std::vector<OpenConditional> open_conditionals_;  ///< The outermost comes first.
  std::string guard_;  ///< The macro of the outermost conditional, if that is an include guard.
  std::string header_name_;
  /// True for debug information and for our own LTO-IR. These name a lambda by how many lines the compiler had read
  /// before it, headers included. The preamble's layout is then part of the digest, and `rewrite` pads the source so
  /// that this count is the same with a PCH and without one.
  bool counts_lines_ = false;
};

}  // namespace preheat
