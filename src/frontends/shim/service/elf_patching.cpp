#include "frontends/shim/service/elf_patching.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "util/fail.hpp"

namespace preheat::shim {
namespace {

using Symbol = ElfW(Sym);

std::uintptr_t page_of(std::uintptr_t address) { return address & -static_cast<std::uintptr_t>(::getpagesize()); }

/// Returns the dynamic symbol table. The dynamic section does not give its length, so that comes from a hash table.
/// DT_HASH states it. In DT_GNU_HASH the last symbol ends the chain of the highest bucket, and a set low bit marks the
/// end of a chain.
std::span<Symbol> symbols_of(const LoadedObject& object) {
  auto* symbols = object.table<Symbol>(DT_SYMTAB);
  if (const auto* hash = object.table<const std::uint32_t>(DT_HASH)) return {symbols, hash[1]};
  const auto* header = object.table<const std::uint32_t>(DT_GNU_HASH);
  if (header == nullptr) return {};
  const std::uint32_t first_hashed = header[1];
  const std::span buckets(header + 4 + (header[2] * (sizeof(ElfW(Addr)) / sizeof *header)), header[0]);
  std::uint32_t last = buckets.empty() ? 0 : std::ranges::max(buckets);
  if (last < first_hashed) return {symbols, first_hashed};
  while ((buckets.data()[buckets.size() + last - first_hashed] & 1U) == 0) ++last;
  return {symbols, last + 1};
}

bool is_own_function(const Symbol& symbol) {
  return symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC;
}

/// Returns the protection that the loader gave the page of `address`. RELRO pages are read-only after relocation,
/// although their segment is writable.
int protection_of(const LoadedObject& object, std::uintptr_t address) {
  int protection = PROT_NONE;
  for (const ElfW(Phdr) & segment : object.segments()) {
    const std::uintptr_t begin = object.base() + segment.p_vaddr;
    const std::uintptr_t end = begin + segment.p_memsz;
    if (segment.p_type == PT_GNU_RELRO && address >= page_of(begin) && address < page_of(end)) return PROT_READ;
    if (segment.p_type == PT_LOAD && address >= begin && address < end) {
      protection = PROT_READ | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                   ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
    }
  }
  return protection;
}

/// Makes `memory`, which lies in one segment, writable, calls `write`, and restores the protection. Returns false,
/// without calling `write`, if `mprotect` fails.
bool with_writable(const LoadedObject& object, std::span<const std::byte> memory, const std::function<void()>& write) {
  const auto begin = reinterpret_cast<std::uintptr_t>(memory.data());
  const int protection = protection_of(object, begin);
  const auto protect = [&](int wanted) {
    return (protection & PROT_WRITE) != 0 ||
           ::mprotect(LoadedObject::at<void>(page_of(begin)), begin + memory.size() - page_of(begin), wanted) == 0;
  };
  if (!protect(protection | PROT_WRITE)) return false;
  write();
  protect(protection);
  return true;
}

void store(const LoadedObject& object, void*& variable, void* value) {
  with_writable(object, std::as_bytes(std::span(&variable, 1)), [&] { std::atomic_ref<void*>(variable).store(value); });
}

/// Returns the words of a writable segment as pointers, and nothing for any other segment.
std::span<void*> variables_in(const LoadedObject& object, const ElfW(Phdr) & segment) {
  if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) return {};
  const std::uintptr_t begin = (object.base() + segment.p_vaddr) / sizeof(void*) * sizeof(void*);
  return {LoadedObject::at<void*>(begin), (object.base() + segment.p_vaddr + segment.p_memsz - begin) / sizeof(void*)};
}

}  // namespace

Addresses exported_functions(const LoadedObject& object) {
  Addresses functions;
  for (const Symbol& symbol : symbols_of(object)) {
    if (is_own_function(symbol))
      functions[object.string(symbol.st_name)] = LoadedObject::at<void>(object.base() + symbol.st_value);
  }
  return functions;
}

void replace_exports(const LoadedObject& object, const Addresses& replacements) {
  const std::span<Symbol> symbols = symbols_of(object);
  const bool done = with_writable(object, std::as_bytes(symbols), [&] {
    for (Symbol& symbol : symbols) {
      const auto found = replacements.find(std::string_view(object.string(symbol.st_name)));
      if (found == replacements.end() || !is_own_function(symbol)) continue;
      // A symbol's value is an offset from its own object's base. For an address below that base the subtraction wraps
      // around, and so does the loader's addition.
      std::atomic_ref(symbol.st_value).store(reinterpret_cast<std::uintptr_t>(found->second) - object.base());
    }
  });
  if (!done) fail_errno("cannot make its dynamic symbol table writable");
}

void replace_imports(const LoadedObject& object, const std::function<void*(std::string_view, void*)>& choose) {
  const auto* symbols = object.table<const Symbol>(DT_SYMTAB);
  const char* names = object.string(0);
  const auto relocations = [&](ElfW(Sxword) table, ElfW(Sxword) size) {
    return std::span(object.table<const ElfW(Rela)>(table), object.value(size) / sizeof(ElfW(Rela)));
  };
  // The first DT_RELACOUNT relocations are relative ones. They name no symbol and are the great majority, so skip them.
  for (const auto& table :
       {relocations(DT_RELA, DT_RELASZ).subspan(object.value(DT_RELACOUNT)), relocations(DT_JMPREL, DT_PLTRELSZ)}) {
    for (const ElfW(Rela) & relocation : table) {
      const Symbol& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      if (symbol.st_name == 0 || symbol.st_shndx != SHN_UNDEF || relocation.r_offset % sizeof(void*) != 0) continue;
      void*& slot = *LoadedObject::at<void*>(object.base() + relocation.r_offset);
      if (void* target = choose(names + symbol.st_name, slot)) store(object, slot, target);
    }
  }
}

bool stores_address(const LoadedObject& object, const void* address) {
  return std::ranges::any_of(object.segments(), [&](const ElfW(Phdr) & segment) {
    return std::ranges::count(variables_in(object, segment), address) != 0;
  });
}

void replace_stored_addresses(const LoadedObject& object, const std::map<void*, void*>& replacements) {
  const void* lowest = replacements.begin()->first;
  const void* highest = replacements.rbegin()->first;
  for (const ElfW(Phdr) & segment : object.segments()) {
    for (void*& variable : variables_in(object, segment)) {
      const auto found = variable >= lowest && variable <= highest ? replacements.find(variable) : replacements.end();
      if (found != replacements.end()) store(object, variable, found->second);
    }
  }
}

}  // namespace preheat::shim
