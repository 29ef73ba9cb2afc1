// Tells the kinds of code apart by their content, and finds the device code in those that hold several.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/toolchain/image_choice.hpp"

namespace preheat {

/// The first six are numbered as nvJitLink numbers its inputs.
enum class Format : std::uint8_t { cubin = 1, ptx, ltoir, fatbin, object, archive, library, source };

/// Anything that starts as none of the others does is taken for source.
Format recognise(std::string_view bytes);
std::string_view to_string(Format format);
/// Such as "a cubin" or "LTO-IR".
std::string_view describe(Format format);

/// One piece of device code.
struct Member {
  ImageKind kind;         ///< Its capability is 0 if it does not say.
  std::string code;       ///< Within a fatbin; empty if it is compressed in a way that is not read here.
  bool finished = false;  ///< It is, or stands beside, a cubin that no linker takes.
  std::size_t group = 0;  ///< Members of one fatbin are the same code for different targets.
};

/// Throws if the bytes are cut short or damaged.
std::vector<Member> members_of(std::string_view bytes, Format format);

/// The object files of an archive.
std::vector<std::string_view> objects_in(std::string_view archive);

/// Such as "NVVM IR 2.131, from CUDA 13.5".
std::string describe_ltoir_version(std::string_view bytes);

}  // namespace preheat
