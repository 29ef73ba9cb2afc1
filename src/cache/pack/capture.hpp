#pragma once

#include <optional>

#include <preheat/error.hpp>

#include "cache/pack/pack_writer.hpp"

namespace preheat {

/// Gathers results for a pack: those of this process directly, and those of others through a spool, a folder in which
/// each leaves its images.
class Capture {
 public:
  /// Headers are recorded from `anchor`, or else from each request's directory.
  explicit Capture(const fs::path& pack, fs::path anchor = {}) : writer_(pack), anchor_(std::move(anchor)) {}

  /// Safe from any thread. A conflict fails `finish`, and not the request.
  void add(const PackImage& image, const std::string& origin);
  void add(const TuningRecord& record);
  void add_spool(const fs::path& spool);
  /// Writes the pack, and returns the number of its images.
  std::size_t finish();

  [[nodiscard]] const fs::path& anchor() const { return anchor_; }
  [[nodiscard]] const fs::path& path() const { return writer_.path(); }

 private:
  PackWriter writer_;  // All are guarded by `process_mutex`, until `finished_`.
  fs::path anchor_;
  std::optional<Error> trouble_;
  bool finished_ = false;
};

void add_to_spool(const fs::path& spool, const PackImage& image);
void add_to_spool(const fs::path& spool, const TuningRecord& record);

}  // namespace preheat
