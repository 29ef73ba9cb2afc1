#include "cuda/binary/elf.hpp"

#include <algorithm>

#include "cuda/binary/bytes.hpp"

namespace preheat {
namespace {

std::string_view string_at(std::string_view table, std::uint64_t offset) {
  const std::string_view rest = slice(table, offset, table.size() - std::min<std::uint64_t>(offset, table.size()));
  return rest.substr(0, rest.find('\0'));
}

}  // namespace

Elf::Elf(std::string_view bytes) : header(load_at<Elf64_Ehdr>(bytes, 0)) {
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_shentsize != sizeof(Elf64_Shdr))
    reject("it is not a 64-bit ELF file");
  // The program headers are not needed, but checking their bounds detects a truncated file.
  slice(bytes, header.e_phoff, std::uint64_t{header.e_phnum} * header.e_phentsize);
  // The first section header holds the section count and the name table's index if they overflow the ELF header.
  const auto first = load_at<Elf64_Shdr>(bytes, header.e_shoff);
  const std::uint64_t count = header.e_shnum != 0 ? header.e_shnum : first.sh_size;
  for (std::uint64_t i = 0; i < count; ++i) {
    const auto section = load_at<Elf64_Shdr>(bytes, header.e_shoff + (i * sizeof(Elf64_Shdr)));
    // NVIDIA's section types for shared, local and zeroed global memory take no room in the file, like SHT_NOBITS. So a
    // processor-specific section that reaches past the end is not damage.
    const bool stored = section.sh_type != SHT_NOBITS && section.sh_type != SHT_NULL &&
                        (section.sh_type < SHT_LOPROC ||
                         (section.sh_offset <= bytes.size() && section.sh_size <= bytes.size() - section.sh_offset));
    sections.push_back({{}, section, stored ? slice(bytes, section.sh_offset, section.sh_size) : std::string_view()});
  }
  const std::uint64_t names = header.e_shstrndx != SHN_XINDEX ? header.e_shstrndx : first.sh_link;
  if (names >= sections.size()) reject("it is cut short or damaged");
  for (Section& section : sections) section.name = string_at(sections[names].bytes, section.header.sh_name);
}

const Elf::Section* Elf::find(std::string_view name) const {
  const auto found = std::ranges::find(sections, name, &Section::name);
  return found == sections.end() ? nullptr : &*found;
}

std::vector<Elf::Entry> Elf::symbols() const {
  std::vector<Entry> entries;
  const Section* table = find(".symtab");
  if (table == nullptr || table->header.sh_link >= sections.size()) return entries;
  for (std::uint64_t at = 0; at < table->bytes.size(); at += sizeof(Elf64_Sym)) {
    const auto symbol = load_at<Elf64_Sym>(table->bytes, at);
    entries.push_back({string_at(sections[table->header.sh_link].bytes, symbol.st_name), symbol});
  }
  return entries;
}

}  // namespace preheat
