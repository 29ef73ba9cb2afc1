// The worker process's main loop, which receives tasks and answers them.
#pragma once

#include <optional>

#include "compile/worker/program/nvjitlink.hpp"
#include "compile/worker/program/nvrtc.hpp"
#include "compile/worker/program/pch_heap.hpp"
#include "util/channel.hpp"

namespace preheat {

/// The state of a worker. The parent worker constructs it once, which loads NVRTC or nvJitLink and reserves the PCH
/// heap. Each forked child then calls `serve` on its own copy.
class Worker {
 public:
  /// Throws if the library that `setup` names cannot be loaded.
  explicit Worker(const Setup& setup);

  [[nodiscard]] const WorkerInfo& info() const { return info_; }
  /// Answers tasks until the channel closes or this worker retires, and then exits the process.
  [[noreturn]] void serve(const Channel& channel);

 private:
  bool prepare_heap(Nvrtc& nvrtc, const Setup& setup);
  Reply perform(Task& task);
  Reply compile(Nvrtc& nvrtc, Task& task);

  // A compiler has `nvrtc_`, a linker has `linker_`, and a worker that runs tools has neither.
  std::optional<Nvrtc> nvrtc_;
  std::optional<NvJitLink> linker_;
  PchHeap heap_;
  const Channel* channel_ = nullptr;  ///< The channel to the library. It is null in the parent worker.
  WorkerInfo info_;
};

}  // namespace preheat
