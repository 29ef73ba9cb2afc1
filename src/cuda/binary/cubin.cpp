// NVIDIA does not document these records. The tests hold what is read here against ptxas's report and the driver's.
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

constexpr unsigned entry_flag = 0x10;  // In a symbol's `st_other`.
constexpr std::uint32_t reserved_shared_bytes = 1024;
constexpr std::size_t most_parameters = 32768;

enum class Tag : std::uint8_t {
  stack_size = 0x12,
  parameter = 0x17,
  registers = 0x2F,
  large_parameter = 0x45,
  spill_marks = 0x55
};

/// A `.nv.info` section is a list of: a format, a tag, and 16 bits, which in format 4 are the size of what follows.
template <class Visit>
void for_each_attribute(const Elf::Section* section, Visit visit) {
  for (std::uint64_t at = 0; section != nullptr && at < section->bytes.size(); at += 4) {
    if (load_at<std::uint8_t>(section->bytes, at) != 4) continue;
    const std::string_view value = slice(section->bytes, at + 4, load_at<std::uint16_t>(section->bytes, at + 2));
    visit(load_at<Tag>(section->bytes, at + 1), value);
    at += value.size();
  }
}

void read_origin(const Elf& elf, Inspection& cubin) {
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
  cubin.cuda_version = stated_release(tools->bytes);
  for (const char* suffix : {"a", "f"}) {
    if (contains(tools->bytes, "-arch " + cubin.arch + suffix)) cubin.arch += suffix;
  }
}

void read_own_attributes(const Elf::Section* section, KernelReport& kernel) {
  for_each_attribute(section, [&](Tag tag, std::string_view value) {
    if (tag == Tag::spill_marks)
      kernel.spills = kernel.spills.value_or(0) + static_cast<std::uint32_t>(value.size() / 8);
    if (tag != Tag::parameter && tag != Tag::large_parameter) return;
    const std::size_t place = load_at<std::uint16_t>(value, 4);
    if (place >= most_parameters || place >= section->bytes.size()) reject("a parameter is out of place");
    kernel.parameters.resize(std::max(kernel.parameters.size(), place + 1));
    kernel.parameters[place].size =
        tag == Tag::parameter ? load_at<std::uint32_t>(value, 8) >> 18 : load_at<std::uint16_t>(value, 8);
  });
}

}  // namespace

bool is_finished_cubin(std::string_view bytes) { return load_at<Elf64_Ehdr>(bytes, 0).e_type == ET_EXEC; }

Inspection read_cubin(std::string_view bytes) {
  const Elf elf(bytes);
  Inspection cubin{.kind = "cubin", .bytes = bytes.size()};
  read_origin(elf, cubin);
  std::map<std::pair<Tag, std::uint32_t>, std::uint32_t> by_symbol;
  for_each_attribute(elf.find(".nv.info"), [&](Tag tag, std::string_view value) {
    if (value.size() == 8) by_symbol[{tag, load_at<std::uint32_t>(value, 0)}] = load_at<std::uint32_t>(value, 4);
  });
  std::map<std::string_view, const Elf::Section*> by_name;
  for (const Elf::Section& section : elf.sections) by_name.emplace(section.name, &section);
  const auto section = [&](const std::string& name) { return by_name.contains(name) ? by_name.at(name) : nullptr; };
  // From sm_90, a finished kernel's section counts the shared memory that the system reserves too.
  const bool counts_reserved = is_finished_cubin(bytes) && Target::parse(cubin.arch).capability >= 90;

  std::uint32_t index = 0;
  for (const auto& [name, symbol] : elf.symbols()) {
    const auto lookup = [&, own = index++](Tag tag) {
      const auto found = by_symbol.find({tag, own});
      return found == by_symbol.end() || found->second == ~0U ? std::nullopt : std::optional(found->second);
    };
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || (symbol.st_other & entry_flag) == 0 ||
        symbol.st_shndx == SHN_UNDEF)
      continue;
    KernelReport kernel{.symbol = std::string(name),
                        .arch = cubin.arch,
                        .registers = lookup(Tag::registers),
                        .stack_bytes = lookup(Tag::stack_size)};
    read_own_attributes(section(".nv.info." + kernel.symbol), kernel);
    if (!kernel.spills && (cubin.cuda_version >= 13000 || kernel.stack_bytes == 0))
      kernel.spills = 0;  // Older releases mark none.
    const Elf::Section* shared = section(".nv.shared." + kernel.symbol);
    const auto size = static_cast<std::uint32_t>(shared != nullptr ? shared->header.sh_size : 0);
    kernel.shared_bytes = counts_reserved && size >= reserved_shared_bytes ? size - reserved_shared_bytes : size;
    cubin.kernels.push_back(std::move(kernel));
  }
  return cubin;
}

}  // namespace preheat
