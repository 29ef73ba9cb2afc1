// A PCH file is a head, which NVRTC reads, and then an image of its heap, which NVRTC maps.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "compile/worker/protocol.hpp"

namespace preheat {

/// The size of a huge page, and the unit in which threads share the reading.
constexpr std::uint64_t image_unit = 2 << 20;

std::uint64_t checksum_head(int fd, const PchFile& file);

/// Reads the whole image and returns its checksum, or 0 if not `verify`. The image from `keep_from` on is read straight
/// into the same offsets of `heap`, unless that is empty. `keep_from` is a multiple of `image_unit`.
std::uint64_t read_image(int fd, const PchFile& file, std::span<char> heap, std::uint64_t keep_from, bool verify);

/// Fills in the names from an image of a heap that lay at `heap_address`, which is 0 if that is not known.
void scan_names(std::string_view image, std::uintptr_t heap_address, Creation& creation);

/// Fills in the size, checksum and names of a PCH just written from a heap at `heap_address`. False if it is not whole.
bool seal_image(Creation& creation, std::uintptr_t heap_address);

}  // namespace preheat
