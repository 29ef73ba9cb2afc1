#include "cuda/binary/formats.hpp"

#include <zstd.h>

#include <algorithm>
#include <array>

#include "cuda/binary/bytes.hpp"
#include "cuda/binary/cubin.hpp"
#include "cuda/binary/elf.hpp"
#include "cuda/binary/ptx.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

constexpr std::string_view fatbin_magic = "\x50\xED\x55\xBA";
constexpr std::string_view ltoir_magic = "\xED\x43\x4E\x7F";
constexpr std::string_view archive_magic = "!<arch>\n";
/// This bounds the memory that the sizes claimed by one file can make us allocate.
constexpr std::uint64_t max_decompressed_bytes = 256 << 20;

// LTO-IR starts with its magic number, the container's version (2 bytes), the IR's version (2), four more bytes, and
// the size of this header (2). Pairs of a 16-bit tag and a 16-bit value follow. The first value is ten times the
// capability.
constexpr std::size_t ltoir_version_at = 6;
constexpr std::size_t ltoir_header_size_at = 12;

/// LTO-IR states no CUDA version. This table gives the last minor version of NVVM IR 2 that each release wrote.
constexpr std::array<std::pair<int, int>, 15> ir_releases{{{51, 12000},
                                                           {53, 12010},
                                                           {58, 12020},
                                                           {63, 12030},
                                                           {71, 12040},
                                                           {83, 12050},
                                                           {84, 12060},
                                                           {89, 12080},
                                                           {93, 12090},
                                                           {98, 13000},
                                                           {107, 13010},
                                                           {114, 13020},
                                                           {115, 13030},
                                                           {120, 13040},
                                                           {131, 13050}}};

ImageKind read_ltoir(std::string_view bytes) {
  ImageKind kind{.target = {}, .emit = Emit::ltoir};
  if (!bytes.starts_with(ltoir_magic)) return kind;  // Bare LLVM bitcode states neither a target nor a version.
  const auto version = load_at<std::array<std::uint8_t, 2>>(bytes, ltoir_version_at);
  const auto* release = std::ranges::find_if(ir_releases, [&](const auto& known) { return known.first >= version[1]; });
  if (version[0] == 2 && release != ir_releases.end()) kind.cuda_version = release->second;
  const auto first = load_at<std::array<std::uint16_t, 2>>(bytes, load_at<std::uint16_t>(bytes, ltoir_header_size_at));
  if (first[0] == 1) kind.target.capability = first[1] / 10;
  return kind;
}

/// Collects the members of all fatbins in one file.
class FatbinReader {
 public:
  /// Reads a run of fatbins, which may have zeros between them.
  void add_fatbins(std::string_view bytes, bool finished) {
    while (bytes.starts_with(fatbin_magic)) {
      std::string_view entries =
          slice(bytes, std::max<std::uint16_t>(16, load_at<std::uint16_t>(bytes, 6)), load_at<std::uint64_t>(bytes, 8));
      bytes.remove_prefix(static_cast<std::size_t>(entries.end() - bytes.begin()));
      while (!entries.empty()) add_entry(entries, finished);
      bytes.remove_prefix(std::min(bytes.size(), bytes.find_first_not_of('\0')));
      ++group_;
    }
  }

  /// Reads the fatbins in a host ELF file. nvcc puts relocatable code in `__nv_relfatbin`, and linked code in
  /// `.nv_fatbin`.
  void add_host_code(std::string_view bytes) {
    for (const Elf::Section& section : Elf(bytes).sections) {
      if (section.name == "__nv_relfatbin" || section.name == ".nv_fatbin")
        add_fatbins(section.bytes, section.name == ".nv_fatbin");
    }
  }

  std::vector<Member> members;

 private:
  /// Reads the first of `entries`, and removes it. Its header has these fields, by offset:
  ///
  ///    0  the kind: 1 for PTX, 2 for a cubin, 8 for LTO-IR
  ///    4  the size of the header
  ///    8  the size of the payload, with padding
  ///   16  the size of the payload without padding, if it is compressed
  ///   28  the capability
  ///   40  the flags
  void add_entry(std::string_view& entries, bool finished) {
    const std::string_view payload = slice(entries, std::max<std::uint32_t>(48, load_at<std::uint32_t>(entries, 4)),
                                           load_at<std::uint64_t>(entries, 8));
    const auto type = load_at<std::uint16_t>(entries, 0);
    const auto flags = load_at<std::uint32_t>(entries, 40);
    const auto compressed_size = load_at<std::uint32_t>(entries, 16);
    Target target{static_cast<int>(load_at<std::uint32_t>(entries, 28) % 1000), {}};
    if ((flags & 0x300000) != 0) target.suffix = (flags & 0x100000) != 0 ? "a" : "f";
    entries.remove_prefix(static_cast<std::size_t>(payload.end() - entries.begin()));
    if (type != 1 && type != 2 && type != 8) return;
    Member member{
        {target, type == 8 ? Emit::ltoir : std::array{Emit::ptx, Emit::cubin}.at(type - 1U)}, {}, finished, group_};
    if (type != 8)
      member.code = compressed_size == 0 ? std::string(payload) : decompress(payload.substr(0, compressed_size));
    if (type == 1) member.code.resize(std::min(member.code.size(), member.code.find('\0')));
    if (type == 2 && !member.code.empty()) member.finished = finished || is_executable_cubin(member.code);
    members.push_back(std::move(member));
  }

  /// Returns an empty string unless the payload is a Zstandard frame of a plausible size.
  std::string decompress(std::string_view compressed) {
    const std::uint64_t size = ZSTD_getFrameContentSize(compressed.data(), compressed.size());
    if (size > max_decompressed_bytes - decompressed_bytes_ || size > 32768 * compressed.size()) return {};
    decompressed_bytes_ += size;
    std::string code(size, '\0');
    return ZSTD_decompress(code.data(), code.size(), compressed.data(), compressed.size()) == size ? code : "";
  }

  std::size_t group_ = 0;
  std::uint64_t decompressed_bytes_ = 0;
};

}  // namespace

Format recognise(std::string_view bytes) {
  if (bytes.starts_with(ELFMAG)) {
    if (bytes.size() < 20 || load_at<std::uint16_t>(bytes, 18) == EM_CUDA) return Format::cubin;
    return load_at<std::uint16_t>(bytes, 16) == ET_REL ? Format::object : Format::library;
  }
  if (bytes.starts_with(ltoir_magic) || bytes.starts_with("BC\xC0\xDE") || bytes.starts_with("\xDE\xC0\x17\x0B"))
    return Format::ltoir;
  if (bytes.starts_with(fatbin_magic)) return Format::fatbin;
  if (bytes.starts_with(archive_magic) || bytes.starts_with("!<thin>\n")) return Format::archive;
  return is_ptx(bytes) ? Format::ptx : Format::source;
}

std::string_view to_string(Format format) {
  constexpr std::array names{"cubin", "ptx", "ltoir", "fatbin", "object", "archive", "library", "source"};
  return names.at(static_cast<std::size_t>(format) - 1);
}

std::string_view describe(Format format) {
  constexpr std::array names{
      "a cubin", "PTX", "LTO-IR", "a fatbin", "an object file", "an archive", "a shared library or a program",
      "source"};
  return names.at(static_cast<std::size_t>(format) - 1);
}

std::vector<Member> members_of(std::string_view bytes, Format format) {
  if (format == Format::cubin || format == Format::ptx) {
    const bool cubin = format == Format::cubin;
    const Inspection code = cubin ? read_cubin(bytes) : read_ptx(bytes);
    return {{{Target::parse(code.arch), cubin ? Emit::cubin : Emit::ptx, code.cuda_version},
             {},
             cubin && is_executable_cubin(bytes)}};
  }
  if (format == Format::ltoir) return {{read_ltoir(bytes), {}}};
  FatbinReader reader;
  if (format == Format::fatbin) reader.add_fatbins(bytes, false);
  if (format == Format::object || format == Format::library) reader.add_host_code(bytes);
  if (format == Format::archive) {
    for (const std::string_view object : objects_in(bytes)) reader.add_host_code(object);
  }
  return std::move(reader.members);
}

// Each file in an archive has a 60-byte header, with its size in decimal at offset 48, and starts at an even offset.
std::vector<std::string_view> objects_in(std::string_view archive) {
  if (!archive.starts_with(archive_magic))
    reject("it is a thin one, which only names its object files; pass those files instead");
  std::vector<std::string_view> objects;
  for (std::uint64_t at = archive_magic.size(); at < archive.size(); at += at % 2) {
    const std::string_view file =
        slice(archive, at + 60, parse_unsigned(trim(slice(archive, at + 48, 10))).value_or(archive.size()));
    if (recognise(file) == Format::object) objects.push_back(file);
    at += 60 + file.size();
  }
  return objects;
}

std::string describe_ltoir_version(std::string_view bytes) {
  if (!bytes.starts_with(ltoir_magic)) {  // The container, or PTX inside it, may still name its release.
    int release = producer_cuda_version(bytes);
    for (const Member& member : members_of(bytes, recognise(bytes)))
      release = std::max(release, producer_cuda_version(member.code));
    return release == 0 ? "of a release that it does not state" : "from CUDA " + format_cuda_version(release);
  }
  const int release = read_ltoir(bytes).cuda_version;
  const auto version = load_at<std::array<std::uint8_t, 2>>(bytes, ltoir_version_at);
  return fmt::format("NVVM IR {}.{}, from {}CUDA {}", version[0], version[1], release == 0 ? "after " : "",
                     format_cuda_version(release == 0 ? ir_releases.back().second : release));
}

}  // namespace preheat
