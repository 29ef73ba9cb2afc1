#pragma once

#include <map>
#include <set>
#include <string>

#include "cache/artifact/tuning_record.hpp"
#include "cache/pack/pack_image.hpp"
#include "cuda/toolchain/image_choice.hpp"
#include "util/file.hpp"

namespace preheat {

/// Gathers images, compressed, in memory. The same images give the same bytes, in whatever order they come.
class PackWriter {
 public:
  /// Refuses, before any work, a path that cannot become a pack or holds something else.
  explicit PackWriter(const fs::path& path);

  /// Throws if it has other code for the same request and target. `origin` names where the image came from.
  void add(const PackImage& image, const std::string& origin);
  /// Of two with one key, the one with the faster winner stays: timings never quite agree.
  void add(const TuningRecord& record);
  /// The file appears whole or not at all.
  void write() const;

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] std::size_t size() const { return images_.size(); }

 private:
  struct Held {
    ImageKind kind;
    std::string substance;  ///< A digest of the code and the symbols.
    std::string artifact;
    std::string headers;  ///< A key of `listings_`.
    std::string origin;
  };

  void fill(const fs::path& file) const;

  fs::path path_;
  std::map<std::string, std::string> requests_;
  std::set<std::pair<std::string, std::string>> kernels_;
  std::map<std::string, std::string> listings_;
  std::map<std::pair<std::string, std::string>, Held> images_;     ///< By key and kind.
  std::map<std::string, std::pair<double, std::string>> tunings_;  ///< By key: the winner's time, and the record.
};

}  // namespace preheat
