#include "cuda/driver/streams.hpp"

#include <algorithm>

#include "cuda/driver/context.hpp"

namespace preheat {
namespace {

/// Makes the future work of `later` wait for all that `earlier` holds now.
void order_after(CUstream later, CUstream earlier) {
  const Event event;
  event.record(earlier);
  Driver::get().check(Driver::get().cuStreamWaitEvent(later, event.get(), 0), "order the streams of a launch's arrays");
}

}  // namespace

Event::Event(bool timed) {
  driver_.check(driver_.cuEventCreate(&handle_, timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING), "make an event");
}

void Event::record(CUstream stream) const { driver_.check(driver_.cuEventRecord(handle_, stream), "record an event"); }

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return Driver::get().cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void launch_across_streams(std::span<const CUstream> streams, bool wait, std::optional<int> device,
                           const std::function<void(CUstream)>& launch) {
  const ContextScope context(device_unless_current(device));
  if (const auto captured = std::ranges::find_if(streams, is_capturing); captured != streams.end()) {
    launch(*captured);
    return;
  }
  for (CUstream other : streams.subspan(1)) order_after(streams.front(), other);
  launch(streams.front());
  for (CUstream other : streams.subspan(1)) order_after(other, streams.front());
  if (wait) context.driver().check(context.driver().cuStreamSynchronize(streams.front()), "wait for the kernel");
}

}  // namespace preheat
