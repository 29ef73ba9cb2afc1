// A simple owner of device memory, for the library's own buffers.
#pragma once

#include <algorithm>
#include <span>

#include "cuda/driver/context.hpp"

namespace preheat {

/// Owns an allocation on the current device.
class DeviceBuffer {
 public:
  explicit DeviceBuffer(std::size_t size) {
    context_.driver().check(context_.driver().cuMemAlloc(&address_, std::max<std::size_t>(size, 1)),
                            "allocate device memory");
  }
  /// Allocates a copy of `bytes`.
  explicit DeviceBuffer(std::span<const std::byte> bytes) : DeviceBuffer(bytes.size()) {
    context_.driver().check(context_.driver().cuMemcpyHtoD(address_, bytes.data(), bytes.size()), "copy to the device");
  }
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;
  ~DeviceBuffer() { context_.driver().cuMemFree(address_); }

  [[nodiscard]] const CUdeviceptr& address() const { return address_; }

  /// Copies the buffer to the host, after the work in the default stream has finished.
  void copy_to(std::span<std::byte> bytes) const {
    context_.driver().check(context_.driver().cuMemcpyDtoH(bytes.data(), address_, bytes.size()),
                            "copy from the device");
  }

 private:
  ContextScope context_;
  CUdeviceptr address_ = 0;
};

}  // namespace preheat
