// A program or shared library as the loader has mapped it. The hook uses this, so it needs no C++ runtime.
#pragma once

#include <link.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <span>

namespace preheat::shim {

/// Valid for as long as the object stays loaded, as it does within `for_each_object`.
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

  /// Empty for the program.
  [[nodiscard]] const char* path() const { return info_.dlpi_name; }
  [[nodiscard]] std::uintptr_t base() const { return info_.dlpi_addr; }
  [[nodiscard]] std::span<const ElfW(Phdr)> segments() const { return {info_.dlpi_phdr, info_.dlpi_phnum}; }
  /// How many objects the process has loaded so far, and unloaded.
  [[nodiscard]] std::uint64_t loads() const { return info_.dlpi_adds; }
  [[nodiscard]] std::uint64_t unloads() const { return info_.dlpi_subs; }

  /// Of the dynamic section; 0 if it has no such entry.
  [[nodiscard]] std::uintptr_t value(ElfW(Sxword) tag) const {
    for (const ElfW(Dyn)* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  }

  /// Likewise, of an entry that is an address. The loader has added the base to some of those.
  template <class T>
  [[nodiscard]] T* table(ElfW(Sxword) tag) const {
    const std::uintptr_t address = value(tag);
    return at<T>(address != 0 && address < base() ? address + base() : address);
  }

  [[nodiscard]] const char* string(std::size_t offset) const { return table<const char>(DT_STRTAB) + offset; }
  [[nodiscard]] const char* soname() const { return value(DT_SONAME) != 0 ? string(value(DT_SONAME)) : ""; }

  [[nodiscard]] bool needs(const char* library) const {
    for (const ElfW(Dyn)* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_NEEDED && std::strcmp(string(entry->d_un.d_val), library) == 0) return true;
    }
    return false;
  }

  /// As are "libnvrtc.alt.so.13", and the "libnvrtc-1a2b3c4d.so.12" of a repaired wheel.
  [[nodiscard]] bool is_named_nvrtc() const {
    return std::strncmp(soname(), "libnvrtc", std::strlen("libnvrtc")) == 0 &&
           std::strstr(soname(), "builtins") == nullptr;
  }

 private:
  dl_phdr_info info_;
  const ElfW(Dyn) * dynamic_ = nullptr;
};

/// Keeps `fork` and walks over the loaded objects apart: a child would inherit the walker's lock, and hang on it. Each
/// waits for the other only so long, since the other may be waiting for a lock that this one holds.
class ForkGate {
 public:
  ForkGate() {
    static std::atomic<bool> registered{false};
    if (!registered.exchange(true)) ::pthread_atfork(close, reopen, reset);
    for (int pauses = 0; ++walkers_, forks_ != 0 && !forking_here_ && pauses < most_pauses; ++pauses) {
      --walkers_;
      ::usleep(pause_us);
    }
  }
  ForkGate(const ForkGate&) = delete;
  ForkGate& operator=(const ForkGate&) = delete;
  ~ForkGate() { --walkers_; }

 private:
  static constexpr int pause_us = 50;
  static constexpr int most_pauses = 20'000;

  static void close() {
    forking_here_ = true;
    ++forks_;
    for (int pauses = 0; walkers_ != 0 && pauses < most_pauses; ++pauses) ::usleep(pause_us);
  }
  static void reopen() {
    forking_here_ = false;
    --forks_;
  }
  static void reset() {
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
  const ForkGate gate;
  ::dl_iterate_phdr(step, &visit);
}

}  // namespace preheat::shim
