#pragma once

#include <algorithm>
#include <span>

#include "cuda/driver/context.hpp"

namespace preheat {

/// Memory on the current device.
class DeviceBuffer {
 public:
  explicit DeviceBuffer(std::size_t size) {
    context_.driver().check(context_.driver().cuMemAlloc(&address_, std::max<std::size_t>(size, 1)),
                            "allocate device memory");
  }
  /// A copy of `bytes`.
  explicit DeviceBuffer(std::span<const std::byte> bytes) : DeviceBuffer(bytes.size()) {
    context_.driver().check(context_.driver().cuMemcpyHtoD(address_, bytes.data(), bytes.size()), "copy to the device");
  }
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;
  ~DeviceBuffer() { context_.driver().cuMemFree(address_); }

  [[nodiscard]] const CUdeviceptr& address() const { return address_; }

  /// Waits for the default stream.
  void copy_to(std::span<std::byte> bytes) const {
    context_.driver().check(context_.driver().cuMemcpyDtoH(bytes.data(), address_, bytes.size()),
                            "copy from the device");
  }

 private:
  ContextScope context_;
  CUdeviceptr address_ = 0;
};

}  // namespace preheat
