// Decides what happens at the checkpoint of a compile that creates a PCH.
#pragma once

#include <future>
#include <optional>

#include "compile/worker/program/pch_heap.hpp"
#include "compile/worker/protocol.hpp"
#include "util/channel.hpp"

namespace preheat {

/// Lets one compile both create a PCH and produce its request's code, and reports the PCH as early as possible.
///
/// Stopping once the PCH is written would cost this request a second compile. Reporting the PCH only at the end would
/// keep other requests waiting through the rest of this source, which may be long. But a PCH cannot be published
/// without the preamble's warnings, which every hit replays, and NVRTC gives its log only when a compile has ended. So
/// the compile ends twice:
///
/// 1. NVRTC writes the PCH and opens `checkpoint_header`. Inside that `fopen`, the worker forks.
/// 2. The child stops its copy of the compile with an #error, pipes the reply with the log to the worker, and exits.
///    The worker waits those few milliseconds, because writing to a heap that is still shared would split its huge
///    pages.
/// 3. The worker goes on compiling. Meanwhile a thread checksums and scans the PCH, and sends the child's reply to the
///    library with `PchCreation::continues` set.
class PchMaker {
 public:
  /// The early reply goes to `to_library`. If that is null, the compile stops at the checkpoint once a PCH is written.
  PchMaker(const Task& task, const PchHeap& heap, const Channel* to_library)
      : task_(task), heap_(heap), to_library_(to_library) {}

  /// Implements `FileView::Checkpoint`. Returns whether the compile is to go on in this process.
  bool at_checkpoint(bool written);
  /// Completes `reply` after the compile has ended. In the child, it sends `reply` to the worker and does not return.
  void finish(Reply& reply);

 private:
  /// Forks, and in the worker returns the child's reply. Returns nothing in the child, or if the fork or the child
  /// failed.
  std::optional<Reply> fork_and_stop();
  void seal(PchCreation& creation) const;

  const Task& task_;
  const PchHeap& heap_;
  const Channel* to_library_;
  Fd to_worker_;                ///< The pipe for the reply. It stays open only in the child.
  std::future<void> reported_;  ///< The thread of step 3.
  PchCreation unwritten_;       ///< Holds the name table of a preamble for which NVRTC wrote no PCH.
};

}  // namespace preheat
