// NVIDIA does not document these records, so the tests compare what is read here with the reports of ptxas and the
// driver.
#include "cuda/binary/cubin.hpp"

#include <algorithm>
#include <map>

#include "cuda/binary/bytes.hpp"
#include "cuda/binary/elf.hpp"
#include "cuda/binary/ptx.hpp"
#include "cuda/toolchain/target.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

// This bit of a symbol's `st_other` marks a kernel.
constexpr unsigned sto_cuda_entry = 0x10;
/// CUDA reserves this much of each block's shared memory for itself.
constexpr std::uint32_t reserved_shared_bytes = 1024;
/// A kernel's parameters take less than 32 KiB together, so a higher ordinal means damage.
constexpr std::size_t max_kernel_parameters = 32768;

/// The attributes that are read from `.nv.info` sections. cuobjdump prints them under names that start with EIATTR_.
enum class NvInfoTag : std::uint8_t {
  stack_size = 0x12,
  parameter = 0x17,
  registers = 0x2F,
  large_parameter = 0x45,
  spill_marks = 0x55
};

/// Calls `visit(tag, value)` for each attribute of variable size in a `.nv.info` section, which may be null. A record
/// starts with a format byte, a tag byte and 16 more bits. In format 4 those bits are the size of a value that follows.
template <class Visit>
void for_each_attribute(const Elf::Section* section, Visit visit) {
  for (std::uint64_t at = 0; section != nullptr && at < section->bytes.size(); at += 4) {
    if (load_at<std::uint8_t>(section->bytes, at) != 4) continue;
    const std::string_view value = slice(section->bytes, at + 4, load_at<std::uint16_t>(section->bytes, at + 2));
    visit(load_at<NvInfoTag>(section->bytes, at + 1), value);
    at += value.size();
  }
}

/// Before version 8 of the ELF ABI, the header holds both the target and the release. From then on, the release and the
/// target's suffix are found only in the note that records the tools' command lines.
void read_arch_and_version(const Elf& elf, Inspection& cubin) {
  const std::uint32_t flags = elf.header.e_flags;
  if (elf.header.e_ident[EI_ABIVERSION] < 8) {
    cubin.arch = fmt::format("sm_{}{}", flags & 0xFF, (flags & 0x800) != 0 ? "a" : "");
    const auto release = static_cast<int>(elf.header.e_version & 0xFF);
    cubin.cuda_version = release > 1 ? (release / 10 * 1000) + (release % 10 * 10) : 0;
    return;
  }
  cubin.arch = fmt::format("sm_{}", (flags >> 8) & 0xFF);
  const Elf::Section* tools = elf.find(".note.nv.tkinfo");
  if (tools == nullptr) return;
  cubin.cuda_version = producer_cuda_version(tools->bytes);
  for (const char* suffix : {"a", "f"}) {
    if (contains(tools->bytes, "-arch " + cubin.arch + suffix)) cubin.arch += suffix;
  }
}

/// Reads the sizes of the parameters and the number of spills from a kernel's own `.nv.info.SYMBOL` section.
void read_kernel_attributes(const Elf::Section* section, KernelReport& kernel) {
  for_each_attribute(section, [&](NvInfoTag tag, std::string_view value) {
    if (tag == NvInfoTag::spill_marks)
      kernel.spills = kernel.spills.value_or(0) + static_cast<std::uint32_t>(value.size() / 8);
    if (tag != NvInfoTag::parameter && tag != NvInfoTag::large_parameter) return;
    const std::size_t ordinal = load_at<std::uint16_t>(value, 4);
    if (ordinal >= max_kernel_parameters || ordinal >= section->bytes.size())
      reject("a kernel parameter has the impossible index {}", ordinal);
    kernel.parameters.resize(std::max(kernel.parameters.size(), ordinal + 1));
    kernel.parameters[ordinal].size =
        tag == NvInfoTag::parameter ? load_at<std::uint32_t>(value, 8) >> 18 : load_at<std::uint16_t>(value, 8);
  });
}

}  // namespace

bool is_executable_cubin(std::string_view bytes) { return load_at<Elf64_Ehdr>(bytes, 0).e_type == ET_EXEC; }

Inspection read_cubin(std::string_view bytes) {
  const Elf elf(bytes);
  Inspection cubin{.kind = "cubin", .bytes = bytes.size()};
  read_arch_and_version(elf, cubin);
  std::map<std::pair<NvInfoTag, std::uint32_t>, std::uint32_t> by_symbol;
  for_each_attribute(elf.find(".nv.info"), [&](NvInfoTag tag, std::string_view value) {
    if (value.size() == 8) by_symbol[{tag, load_at<std::uint32_t>(value, 0)}] = load_at<std::uint32_t>(value, 4);
  });
  std::map<std::string_view, const Elf::Section*> by_name;
  for (const Elf::Section& section : elf.sections) by_name.emplace(section.name, &section);
  const auto section = [&](const std::string& name) { return by_name.contains(name) ? by_name.at(name) : nullptr; };
  // From sm_90 on, the size of an executable kernel's shared section includes the reserved bytes.
  const bool counts_reserved = is_executable_cubin(bytes) && Target::parse(cubin.arch).capability >= 90;

  std::uint32_t index = 0;
  for (const auto& [name, symbol] : elf.symbols()) {
    const auto lookup = [&, own = index++](NvInfoTag tag) {
      const auto found = by_symbol.find({tag, own});
      return found == by_symbol.end() || found->second == ~0U ? std::nullopt : std::optional(found->second);
    };
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || (symbol.st_other & sto_cuda_entry) == 0 ||
        symbol.st_shndx == SHN_UNDEF)
      continue;
    KernelReport kernel{.symbol = std::string(name),
                        .arch = cubin.arch,
                        .registers = lookup(NvInfoTag::registers),
                        .stack_bytes = lookup(NvInfoTag::stack_size)};
    read_kernel_attributes(section(".nv.info." + kernel.symbol), kernel);
    // From CUDA 13 on, every spill is marked, so no marks mean no spills. Older releases mark none, and the count is
    // known only for a kernel with no stack.
    if (!kernel.spills && (cubin.cuda_version >= 13000 || kernel.stack_bytes == 0)) kernel.spills = 0;
    const Elf::Section* shared = section(".nv.shared." + kernel.symbol);
    const auto size = static_cast<std::uint32_t>(shared != nullptr ? shared->header.sh_size : 0);
    kernel.shared_bytes = counts_reserved && size >= reserved_shared_bytes ? size - reserved_shared_bytes : size;
    cubin.kernels.push_back(std::move(kernel));
  }
  return cubin;
}

}  // namespace preheat
