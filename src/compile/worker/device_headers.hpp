// The files of include/preheat/device, embedded at build time so that compiling needs no installed copy of them.
#pragma once

#include <span>
#include <string_view>

namespace preheat {

struct DeviceHeader {
  std::string_view path;  ///< The path relative to include/preheat/device.
  std::string_view text;
};

/// Returns all the embedded headers. cmake/embed.cmake generates the definition.
std::span<const DeviceHeader> device_headers();

}  // namespace preheat
