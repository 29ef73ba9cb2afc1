// Reading the ELF objects that the dynamic loader has mapped into this process. The hook includes this file, so nothing
// here may need the C++ runtime library.
#pragma once

#include <link.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <span>

namespace preheat::shim {

/// A view of the program or of one shared library: its segments and its dynamic section. It is valid for as long as
/// the object stays loaded, which is certain only within `for_each_object`.
class LoadedObject {
 public:
  explicit LoadedObject(const dl_phdr_info& info) : info_(info) {
    for (const ElfW(Phdr) & segment : segments()) {
      if (segment.p_type == PT_DYNAMIC) dynamic_ = at<const ElfW(Dyn)>(base() + segment.p_vaddr);
    }
  }

  template <class T>
  static T* at(std::uintptr_t address) {
    return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
  }

  /// The path is empty for the program itself.
  [[nodiscard]] const char* path() const { return info_.dlpi_name; }
  [[nodiscard]] std::uintptr_t base() const { return info_.dlpi_addr; }
  [[nodiscard]] std::span<const ElfW(Phdr)> segments() const { return {info_.dlpi_phdr, info_.dlpi_phnum}; }
  /// These count the objects that the whole process has loaded and unloaded so far, so a change shows a `dlopen` or
  /// a `dlclose`.
  [[nodiscard]] std::uint64_t loads() const { return info_.dlpi_adds; }
  [[nodiscard]] std::uint64_t unloads() const { return info_.dlpi_subs; }

  /// Returns the value of the dynamic section's entry with this tag, or 0 if there is none.
  [[nodiscard]] std::uintptr_t value(ElfW(Sxword) tag) const {
    for (const ElfW(Dyn)* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  }

  /// Returns the table that the entry with this tag points at, or null. The loader adds the base to some such entries
  /// and leaves others as offsets, so a value below the base is taken for an offset.
  template <class T>
  [[nodiscard]] T* table(ElfW(Sxword) tag) const {
    const std::uintptr_t address = value(tag);
    return at<T>(address != 0 && address < base() ? address + base() : address);
  }

  [[nodiscard]] const char* string(std::size_t offset) const { return table<const char>(DT_STRTAB) + offset; }
  [[nodiscard]] const char* soname() const { return value(DT_SONAME) != 0 ? string(value(DT_SONAME)) : ""; }

  /// Returns whether the object links `library`, that is, has a DT_NEEDED entry for it.
  [[nodiscard]] bool needs(const char* library) const {
    for (const ElfW(Dyn)* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_NEEDED && std::strcmp(string(entry->d_un.d_val), library) == 0) return true;
    }
    return false;
  }

  /// Returns whether the soname is that of an NVRTC, or of a shim. Only the start is compared, so as to match also
  /// "libnvrtc.alt.so.13", and the "libnvrtc-1a2b3c4d.so.12" that auditwheel makes.
  [[nodiscard]] bool is_named_nvrtc() const {
    return std::strncmp(soname(), "libnvrtc", std::strlen("libnvrtc")) == 0 &&
           std::strstr(soname(), "builtins") == nullptr;
  }

 private:
  dl_phdr_info info_;
  const ElfW(Dyn) * dynamic_ = nullptr;
};

/// While one of these lives, a `fork` in another thread waits; and while a `fork` is under way, making one waits.
///
/// `dl_iterate_phdr` holds a lock of the loader's. A child that is forked meanwhile inherits that lock with no thread
/// to release it, and would hang in its first `dlsym`, where the hook walks the objects again. A mutex could deadlock
/// here, since either side may hold a lock that the other is waiting for. So each side polls, and goes ahead after a
/// second.
class ForkGuard {
 public:
  ForkGuard() {
    static std::atomic<bool> registered{false};
    if (!registered.exchange(true)) ::pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    for (int pauses = 0; ++walkers_, forks_ != 0 && !forking_here_ && pauses < max_pauses; ++pauses) {
      --walkers_;
      ::usleep(pause_us);
    }
  }
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard() { --walkers_; }

 private:
  static constexpr int pause_us = 50;
  static constexpr int max_pauses = 20'000;

  static void before_fork() {
    forking_here_ = true;
    ++forks_;
    for (int pauses = 0; walkers_ != 0 && pauses < max_pauses; ++pauses) ::usleep(pause_us);
  }
  static void after_fork_in_parent() {
    forking_here_ = false;
    --forks_;
  }
  static void after_fork_in_child() {
    forking_here_ = false;
    forks_ = walkers_ = 0;
  }

  // NOLINTBEGIN(readability-identifier-naming)
  static inline std::atomic<int> walkers_{0};
  static inline std::atomic<int> forks_{0};
  static inline thread_local bool forking_here_ = false;
  // NOLINTEND(readability-identifier-naming)
};

/// Visits the program first, and goes on while `visit` returns true. Meanwhile nothing is loaded or unloaded, and no
/// other thread is in here; so `visit` must not call the loader.
template <class Visit>
void for_each_object(Visit visit) {
  const auto step = [](dl_phdr_info* info, std::size_t /*size*/, void* context) {
    return (*static_cast<Visit*>(context))(LoadedObject(*info)) ? 0 : 1;
  };
  const ForkGuard guard;
  ::dl_iterate_phdr(step, &visit);
}

}  // namespace preheat::shim
