// Spares the preprocessor the headers that a source starts with.
//
// After those headers, all that the preprocessor has left of them is their macros. So this snapshot holds the text that
// they gave, and their macros as a file of #define lines. The rest of the source is preprocessed after that file, and
// the two texts are joined. What such a file cannot carry is dealt with one by one:
//
// - `#pragma once` and the search path matter only to another #include, so the rest must not look for any file.
// - __COUNTER__ is counted up again, and each macro is marked as a system header's if it was one.
// - Headers that leave a macro pushed, or restored to one of several definitions, get no snapshot. A macro that would
//   pop one is made to fail, and so is the use of any name that a header may have poisoned.
// - Headers with a raw string that holds a #define get no snapshot, since the macros are read from -dD's output.
// - If the preprocessor prints anything, it is run again plainly.
//
// Unlike a front end's, this snapshot is not known by its text, so its headers are checked like those of a cached
// result. It is kept only if it has given the same tokens, in the same places, as the plain run that it was made after.
#pragma once

#include "compile/nvcc/snapshot/boundaries.hpp"
#include "compile/nvcc/steps/plan.hpp"
#include "compile/nvcc/steps/preprocessor.hpp"

namespace preheat {

class PreambleSnapshot {
 public:
  PreambleSnapshot(const Step& step, const Snapshots& snapshots, const fs::path& directory);

  /// Writes the step's output with the help of a snapshot, and returns its headers. Returns nothing if the step is
  /// still to be run.
  std::optional<HeaderFacts> use(const StepContext& context);

  /// Returns whether `create` is worth calling, and whether an earlier unit has had this preamble too.
  [[nodiscard]] bool is_wanted() const { return is_wanted_; }
  [[nodiscard]] bool was_seen() const { return was_seen_; }
  /// Makes a snapshot after a plain run that printed nothing, and found `facts`.
  void create(const StepContext& context, HeaderFacts facts);

 private:
  /// Returns what the rest of the source gives after `macros`, or nothing if that cannot be trusted.
  [[nodiscard]] std::optional<std::string> preprocess_rest(const StepContext& context, std::string_view macros) const;
  [[nodiscard]] std::optional<std::string> encode(const StepContext& context, const HeaderFacts& facts) const;

  const Step& step_;
  SnapshotStore& store_;
  std::string preamble_;
  std::string rest_;
  std::uint64_t rest_line_ = 1;
  std::string key_;  ///< It is empty if the source can have no snapshot.
  bool is_wanted_ = false;
  bool was_seen_ = false;
};

}  // namespace preheat
