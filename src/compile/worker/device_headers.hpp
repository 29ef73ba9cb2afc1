#pragma once

#include <span>
#include <string_view>

namespace preheat {

struct DeviceHeader {
  std::string_view path;  ///< Under include/preheat/device.
  std::string_view text;
};

/// Defined in a file that cmake/embed.cmake writes.
std::span<const DeviceHeader> device_headers();

}  // namespace preheat
