#include "kernels/tune/stopwatch.hpp"

#include "cuda/driver/launch_observer.hpp"
#include "util/fail.hpp"

namespace preheat {
namespace {

/// On an H100 these keep the GPU busy for about a millisecond. A launch that takes the host longer is itself waiting
/// for the GPU, and no more would help.
constexpr int most_flushes = 32;

}  // namespace

Stopwatch::Stopwatch(CUdevice device)
    : device_(device),
      flush_bytes_(2 * static_cast<std::size_t>(driver_.attribute(device, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE))) {}

CUstream Stopwatch::warm_up(const std::function<void()>& launch) const {
  LaunchObserver watch;  // NOLINT(misc-const-correctness): launches write to it
  launch();
  if (!watch.last) reject("the launch function launched no kernel on this thread");
  const auto [device, stream] = *watch.last;
  if (device != device_)
    reject("it was launched on device {}, and the tuning is for device {}; name that in `device`", device, device_);
  if (is_capturing(stream)) reject("nothing can be timed in a graph capture; tune before it begins");
  driver_.check(driver_.cuStreamSynchronize(stream), "run it");
  return stream;
}

// Writing twice the cache's size empties it, and also keeps the GPU busy while the host issues the launch. If the GPU
// reaches the first event before the host is done, the host's time would count: it is given more to do, and tried
// again.
double Stopwatch::time(CUstream stream, const std::function<void()>& launch, const std::function<void()>& reset) {
  const DeviceBuffer& flush = flush_ ? *flush_ : flush_.emplace(flush_bytes_);
  for (;; flushes_ *= 2) {
    if (reset) reset();
    for (int i = 0; i < flushes_; ++i)
      driver_.check(driver_.cuMemsetD8Async(flush.address(), 0, flush_bytes_, stream), "empty the L2 cache");
    start_.record(stream);
    launch();
    end_.record(stream);
    const bool host_was_ahead = driver_.cuEventQuery(start_.get()) == CUDA_ERROR_NOT_READY;
    driver_.check(driver_.cuEventSynchronize(end_.get()), "run it");
    if (host_was_ahead || flushes_ == most_flushes) break;
  }
  float ms = 0;
  driver_.check(driver_.cuEventElapsedTime(&ms, start_.get(), end_.get()), "read a timer");
  return ms;
}

}  // namespace preheat
