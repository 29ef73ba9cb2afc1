#pragma once

#include <future>
#include <optional>

#include "compile/worker/program/pch_heap.hpp"
#include "compile/worker/protocol.hpp"
#include "util/channel.hpp"

namespace preheat {

/// Lets the compile that makes a PCH go on to the end of its source, so that its request needs no second one.
///
/// Other requests wait for that PCH, and should not wait for the rest of this compile, which may be long. But the PCH
/// cannot be published without the preamble's warnings, and NVRTC gives its log only when a compile has ended. So:
///
/// 1. At the checkpoint, just after NVRTC has written the PCH, the worker forks.
/// 2. The child stops its compile there, hands the reply to the worker, and exits. The worker waits for those few
///    milliseconds, since writing to a heap that is still shared would split its huge pages.
/// 3. The worker goes on compiling, while a thread seals the PCH and sends the child's reply to the library.
class PchMaker {
 public:
  /// `library` is where to report the PCH. With none, the compile stops at the checkpoint.
  PchMaker(const Task& task, const PchHeap& heap, const Channel* library)
      : task_(task), heap_(heap), library_(library) {}

  /// Whether the compile is to go on in this process.
  bool at_checkpoint(bool written);
  /// Completes the reply once the compile has ended. In the child, it does not return.
  void finish(Reply& reply);

 private:
  /// The child's reply. Nothing in the child itself, and where there can be no child.
  std::optional<Reply> fork_and_stop();
  void seal(Creation& creation) const;

  const Task& task_;
  const PchHeap& heap_;
  const Channel* library_;
  Fd to_worker_;  ///< Set in the child.
  std::future<void> reported_;
  Creation unwritten_;  ///< Holds the names of a preamble that gave no PCH.
};

}  // namespace preheat
