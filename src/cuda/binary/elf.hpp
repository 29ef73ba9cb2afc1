// A minimal ELF reader, for cubins and for host objects that embed device code.
#pragma once

#include <elf.h>

#include <string_view>
#include <vector>

namespace preheat {

/// The header, sections and symbols of a 64-bit ELF file. They are views into its bytes, which must outlive them. The
/// constructor and `symbols` throw if anything lies outside the file.
struct Elf {
  struct Section {
    std::string_view name;
    Elf64_Shdr header;
    std::string_view bytes;  ///< This is empty for a section that takes no room in the file.
  };
  struct Entry {
    std::string_view name;
    Elf64_Sym symbol;
  };

  explicit Elf(std::string_view bytes);

  /// Returns the first section with this name, or null if there is none.
  [[nodiscard]] const Section* find(std::string_view name) const;
  [[nodiscard]] std::vector<Entry> symbols() const;

  Elf64_Ehdr header;
  std::vector<Section> sections;
};

}  // namespace preheat
