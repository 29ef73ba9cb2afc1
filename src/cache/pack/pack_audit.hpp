#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "cache/pack/pack_image.hpp"

namespace preheat {

/// Holds a pack's images against the headers at hand. A pack says where headers lie only within a tree: the tree is
/// looked for in the folders that the user names, and nothing outside it, or outside the toolchain, is read.
class PackAudit {
 public:
  enum class State : std::uint8_t { current, outdated, unchecked };
  struct Verdict {
    State state = State::current;
    std::string detail{};
  };

  /// If the places are `certain`, a tree is taken for the image's even without its source.
  PackAudit(std::vector<fs::path> places, bool certain, std::vector<HeaderFolder> toolchain)
      : places_(std::move(places)), certain_(certain), toolchain_(std::move(toolchain)) {}

  /// Throws if the image's list of headers is malformed.
  Verdict judge(const PackImage& image);

  /// Those that were used so far.
  [[nodiscard]] const std::set<std::string>& trees() const { return trees_; }

 private:
  using Folders = std::map<std::string, fs::path, std::less<>>;

  /// The top of the tree that the image was built in, or of a copy; empty if none is at hand.
  fs::path find_tree(const PackImage& image, const Folders& roots);
  Verdict compare(const std::string& headers, const Folders& roots, const fs::path& tree) const;
  const std::vector<fs::path>& candidates();

  std::vector<fs::path> places_;
  bool certain_;
  std::set<std::string> trees_;
  std::vector<HeaderFolder> toolchain_;
  std::vector<fs::path> candidates_;
  std::map<std::string, Verdict> verdicts_;  ///< Many images share their source and headers.
};

}  // namespace preheat
