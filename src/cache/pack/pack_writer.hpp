// Writes a pack. pack_format.hpp describes the file.
#pragma once

#include <map>
#include <set>
#include <string>

#include "cache/artifact/tuning_record.hpp"
#include "cache/pack/pack_image.hpp"
#include "cuda/toolchain/image_choice.hpp"
#include "util/file.hpp"

namespace preheat {

/// Collects compressed images in memory, and then writes them as a pack. The output is reproducible: all is kept in
/// sorted containers and ties are broken by content, so the same images give the same bytes in whatever order they
/// come.
class PackWriter {
 public:
  /// Throws if `path` cannot be written, or holds something other than a pack, so that this shows before any compile.
  explicit PackWriter(const fs::path& path);

  /// Adds an image, and throws if different code was added for the same request and target. That error names the
  /// `origin` of both.
  void add(const PackImage& image, const std::string& origin);
  /// Adds a tuning record. Timings never quite agree, so two records with one key are no conflict, and the one with the
  /// faster winner is kept.
  void add(const TuningRecord& record);
  /// Writes the file atomically.
  void write() const;

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] std::size_t size() const { return images_.size(); }

 private:
  struct PendingImage {
    ImageKind kind;
    std::string fingerprint;  ///< Two images of one request and kind conflict if this differs.
    std::string artifact;     ///< The artifact in its envelope.
    std::string headers;      ///< The key of its list of headers in `listings_`.
    std::string origin;
  };

  void write_tables(const fs::path& file) const;

  fs::path path_;
  std::map<std::string, std::string> requests_;            ///< The fields of each request key.
  std::set<std::pair<std::string, std::string>> kernels_;  ///< Pairs of a kernel's expression and a request key.
  std::map<std::string, std::string> listings_;            ///< Each list of headers in its envelope, by its digest.
  std::map<std::pair<std::string, std::string>, PendingImage> images_;  ///< The images, by request key and kind.
  std::map<std::string, std::pair<double, std::string>> tunings_;       ///< The winner's time and the record, by key.
};

}  // namespace preheat
