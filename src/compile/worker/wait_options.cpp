#include "compile/worker/wait_options.hpp"

#include "util/fail.hpp"
#include "util/timeline.hpp"

namespace preheat {

std::optional<std::string> WaitOptions::receive(const Channel& channel) const {
  const Clock::time_point start = Clock::now();
  while (!channel.wait(std::chrono::milliseconds(20))) {
    if (cancelled != nullptr && *cancelled) fail(ErrorKind::cancelled, "the request was cancelled");
    if (Clock::now() - start > timeout) {
      fail(ErrorKind::timeout,
           "the compiler timed out after {:g} s and was stopped; if it only needs longer, raise the "
           "time-out (--timeout, PREHEAT_TIMEOUT)",
           timeout.count());
    }
    if (heartbeat) heartbeat();
  }
  return channel.receive();
}

}  // namespace preheat
