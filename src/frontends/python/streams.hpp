#pragma once

#include <algorithm>
#include <memory_resource>

#include "cuda/driver/streams.hpp"
#include "frontends/python/foreign_array.hpp"

namespace preheat::python {

/// Where a launch goes: to the stream that the caller has named; or else amid those of its arrays; or else to the
/// default stream.
class Streams {
 public:
  explicit Streams(std::optional<CUstream> named, std::pmr::memory_resource* memory = std::pmr::get_default_resource())
      : is_named_(named.has_value()), streams_(memory) {
    if (named) streams_.push_back(*named);
  }

  void note(const ForeignArray& array) {
    if (!is_named_ && array.stream && std::ranges::count(streams_, *array.stream) == 0)
      streams_.push_back(*array.stream);
  }

  /// Tells an array that awaits a stream of ours. The arrays that are noted by then decide which that is.
  void claim(ForeignArray& array) {
    if (streams_.empty()) streams_.push_back(nullptr);
    array.claim(streams_.front());
    must_wait_ = !is_named_;  // Its owner has no stream that could be made to wait for the kernel.
  }

  /// `find_device` is called only if it is needed.
  template <class Device, class Launch>
  void launch(Device find_device, Launch launch_on) const {
    if (streams_.size() > 1 || must_wait_) {
      launch_across_streams(streams_, must_wait_, find_device(), launch_on);
    } else {
      launch_on(streams_.empty() ? nullptr : streams_.front());
    }
  }

 private:
  bool is_named_;
  bool must_wait_ = false;
  std::pmr::vector<CUstream> streams_;
};

}  // namespace preheat::python
