#include "cuda/binary/fatbin.hpp"

#include <cstdint>

#include "cuda/binary/elf.hpp"
#include "cuda/binary/ptx.hpp"

namespace preheat {
namespace {

struct FatbinHeader {
  std::uint32_t magic = 0xBA55ED50;
  std::uint16_t version = 1;
  std::uint16_t header_size = sizeof(FatbinHeader);
  std::uint64_t entries_size = 0;
};

/// The header in front of each entry's code. If `extension_at` is not 0, it is followed by the offset and the size of
/// some extra bytes.
struct FatbinEntryHeader {
  std::uint16_t kind = 0;  ///< This is 1 for PTX, and 2 for a cubin.
  std::uint16_t version = 0x0101;
  std::uint32_t header_size = 0;
  std::uint64_t code_size = 0;
  std::uint32_t compressed_size = 0;
  std::uint32_t extension_at = 0;
  std::uint16_t code_minor = 0;
  std::uint16_t code_major = 0;
  std::uint32_t capability = 0;
  std::uint64_t name = 0;
  std::uint64_t flags = 0;
  std::uint64_t unused = 0;
  std::uint64_t uncompressed_size = 0;
};
static_assert(sizeof(FatbinEntryHeader) == 64);

// These are the bits of `FatbinEntryHeader::flags`.
constexpr std::uint64_t for_64_bit_linux = 0x11;
constexpr std::uint64_t architecture_specific = 0x10'0000;
constexpr std::uint64_t family_specific = 0x20'0000;
constexpr std::uint64_t has_compatibility_notes = 0x100'0000;

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string padded_to_words(std::string bytes) {
  bytes.resize((bytes.size() + 7) / 8 * 8);
  return bytes;
}

std::string write_entry(const FatbinEntry& entry) {
  const Target& target = entry.target.target;
  FatbinEntryHeader header{.capability = static_cast<std::uint32_t>(target.capability), .flags = for_64_bit_linux};
  if (!target.suffix.empty()) header.flags |= target.suffix == "a" ? architecture_specific : family_specific;
  std::string code(entry.code);
  std::string extra;
  if (entry.target.ptx) {
    header.kind = 1;
    header.code_major = static_cast<std::uint16_t>(ptx_isa(code) / 10);
    header.code_minor = static_cast<std::uint16_t>(ptx_isa(code) % 10);
    code += '\0';
  } else {
    const Elf elf(entry.code);
    header.kind = 2;
    header.code_major = 1;
    header.code_minor = elf.header.e_ident[EI_ABIVERSION];
    // From Blackwell on, the driver chooses among cubins by a copy of these notes.
    if (const Elf::Section* notes = elf.find(".nv.compat"); notes != nullptr && target.capability >= 100) {
      extra = notes->bytes;
      header.flags |= has_compatibility_notes;
    }
  }
  std::string extension;
  if (entry.target.ptx || !extra.empty()) {
    header.extension_at = sizeof header;
    extension = bytes_of<std::uint32_t>(sizeof header + 8) + bytes_of(static_cast<std::uint32_t>(extra.size()));
    extension = padded_to_words(extension + '\0' + extra);
  }
  code = padded_to_words(std::move(code));
  header.header_size = static_cast<std::uint32_t>(sizeof header + extension.size());
  header.code_size = code.size();
  return bytes_of(header) + extension + code;
}

}  // namespace

std::string write_fatbin(std::span<const FatbinEntry> entries) {
  std::string body;
  for (const FatbinEntry& entry : entries) body += write_entry(entry);
  return bytes_of(FatbinHeader{.entries_size = body.size()}) + body;
}

}  // namespace preheat
