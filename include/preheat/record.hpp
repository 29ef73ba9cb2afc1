#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace preheat {

/// Where a result came from.
enum class Origin : std::uint8_t { compiler, memory, disk, remote, pack };

/// What the precompiled header (PCH) did for one compile.
enum class PchStatus : std::uint8_t {
  hit,          ///< An existing PCH was used.
  created,      ///< This request made a PCH.
  skipped,      ///< A PCH would not have paid off, or the source has no preamble.
  off,          ///< The settings turn PCH off.
  unsupported,  ///< This NVRTC has no PCH.
  unavailable,  ///< A PCH was wanted and could not be made or kept.
  fallback,     ///< A PCH failed, and a plain compile took over.
};

/// How a result came about, and where the time went.
struct Record {
  Origin origin = Origin::compiler;
  std::string compiler{};      ///< Such as "NVRTC 13.0".
  std::string cache_reason{};  ///< For a compile: why nothing stored served, and why it was not stored if it was not.
  std::optional<PchStatus> pch{};      ///< Empty when nothing was compiled.
  std::string pch_reason{};            ///< Why `pch` is what it is, in words.
  std::uint64_t pch_bytes = 0;         ///< The PCH heap that the preamble needed.
  std::map<std::string, double> ms{};  ///< Phase to milliseconds; "total" spans them all.
  std::string backend_reason{};        ///< Why `Backend::automatic` chose nvcc; empty if it did not.
};

std::string_view to_string(Origin origin);
std::string_view to_string(PchStatus status);

}  // namespace preheat
