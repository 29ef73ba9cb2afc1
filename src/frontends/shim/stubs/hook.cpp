// libpreheat-hook.so: notices that NVRTC has been loaded. See frontends/shim/service.hpp. It is in every process of a
// command, so until then it only looks.
#include <dlfcn.h>

#include <atomic>
#include <cerrno>

#include "frontends/shim/journal.hpp"
#include "frontends/shim/loaded_object.hpp"
#include "frontends/shim/service.hpp"

namespace preheat::shim {
namespace {

using Dlsym = void* (*)(void*, const char*);

/// NVRTC alone has more code than this.
constexpr std::uint64_t large_program = 32 << 20;

std::atomic<bool> started{false};  // Sanitizers and allocators call `dlsym` before anything is set up.
std::atomic<bool> installed_late{false};
std::atomic<bool> service_failed{false};
std::atomic<std::uint64_t> loads_seen{0};
thread_local bool looking = false;
std::array<char, PATH_MAX> service_path;

Dlsym libc_dlsym() {
  for (const char* version : {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"}) {
    if (void* found = ::dlvsym(RTLD_NEXT, "dlsym", version)) return reinterpret_cast<Dlsym>(found);
  }
  std::abort();  // The program could not have been loaded.
}

/// Another preloaded library's, or else the C library's.
[[gnu::noinline]] Dlsym next_dlsym() {
  static std::atomic<Dlsym> next{nullptr};
  if (next == nullptr) next = reinterpret_cast<Dlsym>(libc_dlsym()(RTLD_NEXT, "dlsym"));
  return next;
}

void* hooked_dlsym(void* handle, const char* name) noexcept;

void call_service(const void* caller) {
  void* service = service_failed ? nullptr : ::dlopen(service_path.data(), RTLD_NOW | RTLD_LOCAL);
  if (service != nullptr) {
    const auto divert = reinterpret_cast<decltype(&preheat_shim_divert)>(libc_dlsym()(service, "preheat_shim_divert"));
    if (divert != nullptr) divert(installed_late ? reinterpret_cast<void*>(&hooked_dlsym) : nullptr, caller);
  } else if (!service_failed.exchange(true)) {
    std::array<char, PATH_MAX> text{};
    std::snprintf(text.data(), text.size(), "the shim could not be loaded: %s", ::dlerror());
    record(Event::escaped, text.data());
  }
}

[[gnu::noinline]] void look_at_new_objects(const void* caller = nullptr) {
  if (!started || looking) return;
  looking = true;
  const int saved_errno = errno;
  std::uint64_t loads = 0;
  bool wanted = false;
  for_each_object([&](const LoadedObject& object) {
    loads = object.loads();
    wanted = loads != loads_seen && (installed_late || object.is_named_nvrtc());
    return loads != loads_seen && !wanted;
  });
  if (wanted) call_service(caller);
  loads_seen = loads;  // Only now, so that no other thread gets ahead of the service.
  errno = saved_errno;
  looking = false;
}

// RTLD_NEXT and RTLD_DEFAULT go by the address that `dlsym` returns to, so this must end in a jump and not in a call.
// Hence the -O2 of this file, and a test.
void* hooked_dlsym(void* handle, const char* name) noexcept {
  look_at_new_objects(__builtin_return_address(0));
  return next_dlsym()(handle, name);
}

void note_if_large() {
  std::uint64_t bytes = 0;
  for_each_object([&](const LoadedObject& program) {
    for (const ElfW(Phdr) & segment : program.segments()) bytes += segment.p_type == PT_LOAD ? segment.p_filesz : 0;
    return false;
  });
  std::array<char, PATH_MAX> path{};
  if (bytes > large_program && ::readlink("/proc/self/exe", path.data(), path.size() - 1) > 0)
    record(Event::large, path.data());
}

[[gnu::constructor]] void start() {
  Dl_info own{};
  ::dladdr(reinterpret_cast<void*>(&start), &own);
  const auto folder = static_cast<int>(std::strlen(own.dli_fname) - std::strlen(hook_file));
  std::snprintf(service_path.data(), service_path.size(), "%.*s%s", folder, own.dli_fname, service_file);
  note_if_large();
  started = true;
  look_at_new_objects();
}

}  // namespace
}  // namespace preheat::shim

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] void* dlsym(void* handle, const char* name) noexcept {
  return preheat::shim::hooked_dlsym(handle, name);
}

extern "C" [[gnu::visibility("default")]] bool preheat_hook_install() noexcept {
  using namespace preheat::shim;
  void* in_use = libc_dlsym()(RTLD_DEFAULT, "dlsym");
  if (Dl_info info{}; ::dladdr(in_use, &info) != 0 && std::strstr(info.dli_fname, hook_file) != nullptr) return true;
  if (in_use != reinterpret_cast<void*>(libc_dlsym())) return false;
  installed_late = true;
  loads_seen = 0;
  look_at_new_objects();
  return true;
}
