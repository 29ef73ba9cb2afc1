// Recognises the formats of device code by their content, and extracts the code from containers such as fatbins,
// objects and archives.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/toolchain/image_choice.hpp"

namespace preheat {

/// The kinds of input that preheat recognises. The first six have the values of the matching `nvJitLinkInputType`.
enum class Format : std::uint8_t { cubin = 1, ptx, ltoir, fatbin, object, archive, library, source };

/// Tells the format from the first bytes. Anything that is not recognised is taken for source.
Format recognise(std::string_view bytes);
std::string_view to_string(Format format);
/// Returns the format's name for use in a sentence, such as "a cubin" or "LTO-IR".
std::string_view describe(Format format);

/// One piece of device code in a file: a cubin, PTX or LTO-IR for one target.
struct Member {
  ImageKind kind;  ///< Its capability is 0 if the file does not state one.
  /// The cubin or PTX of a fatbin's entry. It is empty for LTO-IR, for a file that is not a container, and for code
  /// that is compressed by anything but Zstandard.
  std::string code;
  bool finished = false;  ///< It is an executable cubin, or lies in the section of a host file that holds linked code.
  std::size_t group = 0;  ///< The index of its fatbin. Members of one group are the same code for different targets.
};

/// Lists the device code in a file of this format. Throws if the file is truncated or damaged.
std::vector<Member> members_of(std::string_view bytes, Format format);

/// Returns views of the object files in an `ar` archive. Throws if the archive is thin or damaged.
std::vector<std::string_view> objects_in(std::string_view archive);

/// Says which release made some LTO-IR, or a file that holds it, for example "NVVM IR 2.131, from CUDA 13.5".
std::string describe_ltoir_version(std::string_view bytes);

}  // namespace preheat
