// CUDA events, and the ordering of a launch with the streams that its arrays belong to.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "cuda/driver/driver.hpp"

namespace preheat {

/// Owns an event in the current context.
class Event {
 public:
  explicit Event(bool timed = false);
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() { driver_.cuEventDestroy(handle_); }

  void record(CUstream stream) const;
  [[nodiscard]] CUevent get() const { return handle_; }

 private:
  const Driver& driver_ = Driver::get();
  CUevent handle_ = nullptr;
};

/// Returns whether the stream is being captured into a graph.
bool is_capturing(CUstream stream);

/// Launches a kernel whose arrays belong to several frameworks, each of which has its own current stream. The kernel
/// runs on the first of `streams`. Events make it wait for the work that the other streams hold, and make their later
/// work wait for it.
///
/// If one of the streams is being captured, the launch goes there with no events, because a graph cannot wait for work
/// outside itself. Set `wait` if the owner of some array has no stream to order: then the call returns only when the
/// kernel has finished.
void launch_across_streams(std::span<const CUstream> streams, bool wait, std::optional<int> device,
                           const std::function<void(CUstream)>& launch);

}  // namespace preheat
