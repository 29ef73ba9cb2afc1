// Events, and ordering a launch with the streams that its arrays belong to.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "cuda/driver/driver.hpp"

namespace preheat {

/// An event of the current context.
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

bool is_capturing(CUstream stream);

/// Launches amid the work of several owners of arrays, each with a current stream of its own: on the first of
/// `streams`, after all that the others hold, and ahead of all that they are given later. A stream that is being
/// captured takes the launch alone, since a graph cannot wait for work outside it. With `wait`, for an owner that has
/// no stream to name, it returns only once the kernel is done.
void launch_amid(std::span<const CUstream> streams, bool wait, std::optional<int> device,
                 const std::function<void(CUstream)>& launch);

}  // namespace preheat
