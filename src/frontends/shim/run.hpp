#pragma once

#include <map>
#include <string>
#include <vector>

#include "util/file.hpp"

namespace preheat::shim {

/// What came of the NVRTC calls of a run's processes.
struct Summary {
  struct Tally {
    std::uint64_t count = 0;
    double ms = 0;  ///< That the callers waited, summed.
  };

  /// A few lines, for a person.
  [[nodiscard]] std::string describe() const;

  std::vector<std::string> libraries;  ///< Each NVRTC that was diverted.
  Tally calls;                         ///< Of `nvrtcCompileProgram`; the rest are its parts.
  Tally compiled;
  Tally hits;
  Tally passed;
  Tally refused;
  std::map<std::string, std::uint64_t> pch;      ///< Of `compiled`.
  std::map<std::string, std::uint64_t> origins;  ///< Of `hits`.
  std::map<std::string, std::uint64_t> reasons;  ///< Of `passed`.
  std::vector<std::string> warnings;             ///< One for each client that got round the shim.
};

/// A stretch of time in which processes use the shim, and report to one journal.
class Run {
 public:
  Run();
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  /// What to set in the environment of those processes.
  [[nodiscard]] std::map<std::string, std::string> variables() const;
  /// For those that this one starts.
  void set_variables() const;
  /// Brings this process in as well, and returns the path of each program or library in it that had bound NVRTC's
  /// functions already, and keeps them.
  [[nodiscard]] std::vector<std::string> join() const;

  /// So far.
  [[nodiscard]] Summary summary() const;
  /// False if there was no room for a journal; the summary is then empty.
  [[nodiscard]] bool has_journal() const { return !journal_.empty(); }

 private:
  fs::path hook_;
  std::string obstacle_;  ///< Why that cannot be used; empty if it can.
  fs::path journal_;
  int owner_;  ///< A forked child leaves the journal alone.
};

}  // namespace preheat::shim
