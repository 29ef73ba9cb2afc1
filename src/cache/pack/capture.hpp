// Collects the results that a program is served while it runs, to make a pack of them.
#pragma once

#include <optional>

#include <preheat/error.hpp>

#include "cache/pack/pack_writer.hpp"

namespace preheat {

/// Collects results for one pack. Those of this process are added directly. Other processes leave theirs as files in a
/// "spool" directory, which `add_spool` reads when they have finished.
class Capture {
 public:
  /// The paths of headers are recorded relative to the tree around `anchor`. If that is empty, each request's directory
  /// is used.
  explicit Capture(const fs::path& pack, fs::path anchor = {}) : writer_(pack), anchor_(std::move(anchor)) {}

  /// Any thread may call this. If the image conflicts with an earlier one, `finish` throws, and the request that was
  /// being served is not affected.
  void add(const PackImage& image, const std::string& origin);
  void add(const TuningRecord& record);
  void add_spool(const fs::path& spool);
  /// Writes the pack, and returns the number of its images. Results that are added later are ignored.
  std::size_t finish();

  [[nodiscard]] const fs::path& anchor() const { return anchor_; }
  [[nodiscard]] const fs::path& path() const { return writer_.path(); }

 private:
  PackWriter writer_;  // `process_mutex` guards the members until `finished_` is set.
  fs::path anchor_;
  std::optional<Error> first_error_;
  bool finished_ = false;
};

/// Leaves a result in a spool directory. The file is named by its digest, so many processes can add the same result.
void add_to_spool(const fs::path& spool, const PackImage& image);
void add_to_spool(const fs::path& spool, const TuningRecord& record);

}  // namespace preheat
