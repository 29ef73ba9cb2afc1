// Reads, checksums and scans PCH files. A PCH is a head, which NVRTC reads, followed by an image of the PCH heap, which
// NVRTC maps.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "compile/worker/protocol.hpp"

namespace preheat {

/// The size of a huge page. Threads divide an image in these units, so that no two of them fault in the same page.
constexpr std::uint64_t huge_page_bytes = 2 << 20;

std::uint64_t checksum_head(int fd, const PchFile& file);

/// Reads the image and returns its checksum. If `verify` is false, it returns 0 unless a read fell short. Unless `heap`
/// is empty, the image from `keep_from` on is read straight into the same offsets of `heap`. `keep_from` must be a
/// multiple of `huge_page_bytes`.
std::uint64_t read_image(int fd, const PchFile& file, std::span<char> heap, std::uint64_t keep_from, bool verify);

/// Sets `creation.names` and `creation.holds_module_id` from the identifiers in an image of the PCH heap.
/// `heap_address` is where that heap lay, or 0 if that is unknown, in which case the table holds more false names.
void scan_names(std::string_view image, std::uintptr_t heap_address, PchCreation& creation);

/// Fills in the size, the checksums and the names of the PCH that was just written to `creation.file.path`. Returns
/// false if the file cannot be read or is cut short.
bool seal_image(PchCreation& creation, std::uintptr_t heap_address);

}  // namespace preheat
