#pragma once

#include <optional>

#include "compile/worker/program/nvjitlink.hpp"
#include "compile/worker/program/nvrtc.hpp"
#include "compile/worker/program/pch_heap.hpp"
#include "util/channel.hpp"

namespace preheat {

/// Made once in the parent; each forked copy serves tasks.
class Worker {
 public:
  explicit Worker(const Setup& setup);

  [[nodiscard]] const WorkerInfo& info() const { return info_; }
  [[noreturn]] void serve(const Channel& channel);

 private:
  bool prepare_heap(Nvrtc& nvrtc, const Setup& setup);
  Reply perform(Task& task);
  Reply compile(Nvrtc& nvrtc, Task& task);

  std::optional<Nvrtc> nvrtc_;  // One of the two; or neither, to run tools.
  std::optional<NvJitLink> linker_;
  PchHeap heap_;
  const Channel* channel_ = nullptr;  ///< To the library, while this copy serves.
  WorkerInfo info_;
};

}  // namespace preheat
