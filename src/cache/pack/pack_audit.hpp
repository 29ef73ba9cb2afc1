// Implements the check of `preheat pack verify`: whether a pack's images are still up to date with their headers.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "cache/pack/pack_image.hpp"

namespace preheat {

/// Compares the headers that a pack's images were built from with those on this machine.
///
/// A pack holds no absolute paths. It places each header either in a directory of the toolchain, or relative to the top
/// of the user's source tree. So the audit first has to find that tree: it looks under the search roots for a directory
/// in which the image's source file has the recorded digest. The pack is untrusted, so no path in it may lead outside
/// that tree or the toolchain.
class PackAudit {
 public:
  /// An image is `unchecked` if some of its headers could not be located, and none of the others has changed.
  enum class State : std::uint8_t { current, outdated, unchecked };
  struct Verdict {
    State state = State::current;
    std::string detail{};
  };

  /// Set `roots_are_explicit` if the user named the roots. Then a root is accepted as an image's tree if it has one of
  /// the image's headers, even without its source.
  PackAudit(std::vector<fs::path> search_roots, bool roots_are_explicit, std::vector<HeaderFolder> toolchain)
      : search_roots_(std::move(search_roots)),
        roots_are_explicit_(roots_are_explicit),
        toolchain_(std::move(toolchain)) {}

  /// Checks one image. Throws if its list of headers is malformed.
  Verdict check(const PackImage& image);

  /// Returns the source trees that images have been matched with so far.
  [[nodiscard]] const std::set<std::string>& trees() const { return trees_; }

 private:
  using Folders = std::map<std::string, fs::path, std::less<>>;

  /// Returns the top of the tree that the image was built in, or of a copy of it. Returns an empty path if none is
  /// found.
  fs::path find_tree(const PackImage& image, const Folders& roots);
  Verdict compare(const std::string& headers, const Folders& roots, const fs::path& tree) const;
  /// Returns the directories that could be the top of a tree: the search roots and their subdirectories, breadth first.
  const std::vector<fs::path>& candidates();

  std::vector<fs::path> search_roots_;
  bool roots_are_explicit_;
  std::set<std::string> trees_;
  std::vector<HeaderFolder> toolchain_;
  std::vector<fs::path> candidates_;
  std::map<std::string, Verdict> verdicts_;  ///< Verdicts are remembered, as many images share their headers.
};

}  // namespace preheat
