#pragma once

#include <elf.h>

#include <string_view>
#include <vector>

namespace preheat {

/// Views into a 64-bit ELF file, which must outlive them. It throws if anything lies outside the file.
struct Elf {
  struct Section {
    std::string_view name;
    Elf64_Shdr header;
    std::string_view bytes;  ///< Empty for one that takes no room in the file.
  };
  struct Entry {
    std::string_view name;
    Elf64_Sym symbol;
  };

  explicit Elf(std::string_view bytes);

  /// Null if there is none.
  [[nodiscard]] const Section* find(std::string_view name) const;
  [[nodiscard]] std::vector<Entry> symbols() const;

  Elf64_Ehdr header;
  std::vector<Section> sections;
};

}  // namespace preheat
