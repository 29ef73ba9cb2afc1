// libpreheat-hook.so notices that the process has loaded an NVRTC, and then loads the service to redirect it.
// frontends/shim/service.hpp shows how the parts fit.
//
// It checks at two moments: at start-up, for a program that links NVRTC, and on each call of `dlsym`, since code that
// was opened with `dlopen` is entered that way. Wrapping `dlopen` itself would not do: that searches the RUNPATH of its
// caller, which would then be this library and not the program.
//
// It is preloaded into every process of a command, shells included, so it needs no library but libc.
#include <alloca.h>
#include <dlfcn.h>
#include <sys/auxv.h>

#include <atomic>
#include <cerrno>

#include "compile/nvcc/steps/protocol.hpp"
#include "frontends/shim/journal.hpp"
#include "frontends/shim/loaded_object.hpp"
#include "frontends/shim/service.hpp"

namespace preheat::shim {
namespace {

using Dlsym = void* (*)(void*, const char*);

/// NVRTC alone is larger than this, so a smaller program cannot have it linked in statically.
constexpr std::uint64_t large_program_bytes = 32 << 20;

/// This is false until our constructor has run. Sanitizers and allocators call `dlsym` earlier, and are only passed on.
std::atomic<bool> started{false};
/// Whether `preheat_hook_install` installed the hook, in place of LD_PRELOAD. Then the loader does not bind `dlsym` to
/// it, and the service must patch every object that is loaded.
std::atomic<bool> installed_late{false};
/// The `dlsym` to pass calls on to, once it is known.
std::atomic<Dlsym> next{nullptr};
std::atomic<bool> service_failed{false};
/// The loader's count of loaded objects at the last check. While that stands still, a check ends at the first object.
std::atomic<std::uint64_t> loads_seen{0};
/// This prevents recursion, since the service calls `dlsym` too.
thread_local bool checking = false;
std::array<char, PATH_MAX> service_path;

/// Returns libc's `dlsym`. It is found with `dlvsym`, since a call of `dlsym` would come back here. It asks for the
/// architecture's first version, which every glibc keeps. A look-up that failed would allocate its error message, and
/// the caller may be an allocator that is still setting itself up.
Dlsym libc_dlsym() {
#ifdef __aarch64__
  constexpr const char* version = "GLIBC_2.17";
#else
  constexpr const char* version = "GLIBC_2.2.5";
#endif
  void* found = ::dlvsym(RTLD_NEXT, "dlsym", version);
  if (found == nullptr) std::abort();
  return reinterpret_cast<Dlsym>(found);
}

/// Returns the `dlsym` to pass calls on to: that of a library which is preloaded after this one, or else libc's.
[[gnu::noinline]] Dlsym next_dlsym() {
  if (next == nullptr) next = reinterpret_cast<Dlsym>(libc_dlsym()(RTLD_NEXT, "dlsym"));
  return next;
}

void* hooked_dlsym(void* handle, const char* name) noexcept;

void call_service(const void* caller) {
  void* service = service_failed ? nullptr : ::dlopen(service_path.data(), RTLD_NOW | RTLD_LOCAL);
  if (service != nullptr) {
    const auto redirect =
        reinterpret_cast<decltype(&preheat_shim_redirect)>(libc_dlsym()(service, "preheat_shim_redirect"));
    void* hooked = installed_late ? reinterpret_cast<void*>(&hooked_dlsym) : nullptr;
    if (redirect != nullptr) redirect(hooked, reinterpret_cast<void*>(next_dlsym()), caller);
  } else if (!service_failed.exchange(true)) {
    std::array<char, PATH_MAX> text{};
    std::snprintf(text.data(), text.size(), "the shim could not be loaded: %s", ::dlerror());
    append_to_journal(JournalEvent::not_intercepted, text.data());
  }
}

/// Calls the service if objects have been loaded since the last check, and there may be something to redirect or patch.
[[gnu::noinline]] void check_new_objects(const void* caller = nullptr) {
  if (!started || checking) return;
  checking = true;
  const int saved_errno = errno;
  std::uint64_t loads = 0;
  bool needs_service = false;
  for_each_object([&](const LoadedObject& object) {
    loads = object.loads();
    needs_service = loads != loads_seen && (installed_late || object.is_named_nvrtc());
    return loads != loads_seen && !needs_service;
  });
  if (needs_service) call_service(caller);
  // This comes after the service, or another thread could skip its check and look up a function that is not yet
  // redirected.
  loads_seen = loads;
  errno = saved_errno;
  checking = false;
}

// The real `dlsym` resolves RTLD_NEXT and RTLD_DEFAULT relative to its caller, which it knows by its return address. So
// this must end in a tail call, which leaves the program's return address in place. That is why this file is always
// compiled with -O2 and the two helpers are not inlined. tests/frontends/shim/test_loading.py checks the result.
void* hooked_dlsym(void* handle, const char* name) noexcept {
  check_new_objects(__builtin_return_address(0));
  return next_dlsym()(handle, name);
}

/// A statically linked NVRTC cannot be intercepted, and the user should be told. Searching each program for one would
/// slow every start, so this only notes the large ones, and `Interception::summary` searches those.
void report_if_large() {
  std::uint64_t bytes = 0;
  for_each_object([&](const LoadedObject& program) {
    for (const ElfW(Phdr) & segment : program.segments()) bytes += segment.p_type == PT_LOAD ? segment.p_filesz : 0;
    return false;
  });
  std::array<char, PATH_MAX> path{};
  if (bytes > large_program_bytes && ::readlink("/proc/self/exe", path.data(), path.size() - 1) > 0)
    append_to_journal(JournalEvent::large_program, path.data());
}

/// If this process is nvcc, it becomes the drop-in before nvcc's own code has run. So it does not matter by which path,
/// or by which call, nvcc was started. The drop-in starts the real one without this hook.
void hand_over_if_nvcc(int argc, char** argv) {
  char* drop_in = std::getenv(drop_in_variable);
  std::array<char, PATH_MAX> path{};
  if (drop_in == nullptr || argc < 1 || ::readlink("/proc/self/exe", path.data(), path.size() - 1) <= 0 ||
      !std::string_view(path.data()).ends_with("/nvcc"))
    return;
  // nvcc finds its toolkit from the path that it was started by, and not from its real one.
  std::snprintf(path.data(), path.size(), "%s%s", step_protocol::nvcc_argument.begin(),
                reinterpret_cast<const char*>(::getauxval(AT_EXECFN)));  // NOLINT(performance-no-int-to-ptr)
  auto** words = static_cast<char**>(alloca((static_cast<std::size_t>(argc) + 2) * sizeof(char*)));
  words[0] = drop_in;
  words[1] = path.data();
  std::copy_n(argv + 1, argc, words + 2);
  ::execv(drop_in, words);
}

// glibc gives a constructor the program's arguments.
[[gnu::constructor]] void start(int argc, char** argv) {
  hand_over_if_nvcc(argc, argv);
  Dl_info own{};
  ::dladdr(reinterpret_cast<void*>(&start), &own);
  const auto folder = static_cast<int>(std::strlen(own.dli_fname) - std::strlen(hook_file));
  std::snprintf(service_path.data(), service_path.size(), "%.*s%s", folder, own.dli_fname, service_file);
  report_if_large();
  started = true;
  check_new_objects();
}

}  // namespace
}  // namespace preheat::shim

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] void* dlsym(void* handle, const char* name) noexcept {
  return preheat::shim::hooked_dlsym(handle, name);
}

extern "C" [[gnu::visibility("default")]] void preheat_hook_install() noexcept {
  using namespace preheat::shim;
  // A hook that was preloaded is in the chain of wrappers already, and would close a circle by joining it again. The
  // program's own handle finds only preloaded libraries, whereas RTLD_DEFAULT would find this one in any case.
  if (libc_dlsym()(::dlopen(nullptr, RTLD_LAZY), "preheat_hook_install") != nullptr) return;
  // This is libc's, unless a tool such as Nsight Systems has put its own in front, which must still see every call.
  if (!installed_late) next = reinterpret_cast<Dlsym>(libc_dlsym()(RTLD_DEFAULT, "dlsym"));
  installed_late = true;
  loads_seen = 0;
  check_new_objects();
}
