// Results as text for people, or as lines of JSON for programs.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <preheat/artifact.hpp>
#include <preheat/bundle.hpp>
#include <preheat/error.hpp>
#include <preheat/fusion.hpp>

#include "compile/diagnosis.hpp"

namespace preheat::cli {

/// The files that a result is about, which are printed with it.
struct Subject {
  std::string file{};
  std::string output{};
  int line = 0;                        ///< The job's line in a jobs file, or 0.
  std::vector<std::string> written{};  ///< The arrays that `run` saved.
};

/// What `fuse` compiled and wrote, for a fusion that an executor accepted.
struct FusionWork {
  std::vector<ArrayType> types;  ///< The type of each output.
  std::string output;
  std::string pack;
  std::optional<Artifact> artifact{};
  std::size_t kernels = 0;  ///< How many kernels --all or --pack compiled; 0 without those.
};

/// Prints each kind of result. As text, results go to standard output, and logs and errors to standard error. As JSON,
/// everything goes to standard output, with one line for each result.
class Report {
 public:
  explicit Report(bool json) : json_(json) {}

  void success(const Subject& subject, const Artifact& artifact) const;
  void bundle(const Subject& subject, const Bundle& bundle) const;
  void fusion(const Graph& graph, const FusionPlan& plan, const FusionWork& work) const;
  void refusal(const Graph& graph, const FusionPlan& plan, const Error& error) const;
  void precompiled(const Subject& subject, const Record& record) const;
  void failure(const Subject& subject, const Error& error) const;
  void findings(std::span<const Finding> findings, bool ok) const;

 private:
  bool json_;
};

/// Throws if standard output did not take all that was printed.
void finish_output();

}  // namespace preheat::cli
