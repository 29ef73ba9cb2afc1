#include "kernels/tune/launch_timer.hpp"

#include "cuda/driver/launch_observer.hpp"
#include "util/fail.hpp"

namespace preheat {
namespace {

/// On an H100, this many flushes keep the GPU busy for about a millisecond. A launch function that takes the host
/// longer is probably waiting for the GPU itself, and then more flushes would not help.
constexpr int max_l2_flushes = 32;

}  // namespace

LaunchTimer::LaunchTimer(CUdevice device)
    : device_(device),
      flush_bytes_(2 * static_cast<std::size_t>(driver_.attribute(device, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE))) {}

CUstream LaunchTimer::warm_up(const std::function<void()>& launch) const {
  LaunchObserver observer;  // NOLINT(misc-const-correctness): launches write to it
  launch();
  if (!observer.last) reject("the launch function launched no kernel on this thread");
  const auto [device, stream] = *observer.last;
  if (device != device_)
    reject("it was launched on device {}, and the tuning is for device {}; pass the launch's device as `device`",
           device, device_);
  if (is_capturing(stream)) reject("nothing can be timed in a graph capture; tune before it begins");
  driver_.check(driver_.cuStreamSynchronize(stream), "run the variant");
  return stream;
}

// Writing twice the L2 cache's size evicts everything in it. A sample is valid if the GPU has not yet reached the start
// event when the host has queued the end event. Otherwise the host's time may have counted, so the number of flushes is
// doubled and the sample is taken again.
double LaunchTimer::time(CUstream stream, const std::function<void()>& launch, const std::function<void()>& reset) {
  const DeviceBuffer& flush = flush_buffer_ ? *flush_buffer_ : flush_buffer_.emplace(flush_bytes_);
  for (;; flush_count_ *= 2) {
    if (reset) reset();
    for (int i = 0; i < flush_count_; ++i)
      driver_.check(driver_.cuMemsetD8Async(flush.address(), 0, flush_bytes_, stream), "empty the L2 cache");
    start_.record(stream);
    launch();
    end_.record(stream);
    const bool host_was_ahead = driver_.cuEventQuery(start_.get()) == CUDA_ERROR_NOT_READY;
    driver_.check(driver_.cuEventSynchronize(end_.get()), "run the variant");
    if (host_was_ahead || flush_count_ == max_l2_flushes) break;
  }
  float ms = 0;
  driver_.check(driver_.cuEventElapsedTime(&ms, start_.get(), end_.get()), "read a timer");
  return ms;
}

}  // namespace preheat
