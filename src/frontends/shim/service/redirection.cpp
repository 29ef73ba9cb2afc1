// Redirecting each NVRTC in the process to a shim. `redirect` has the steps.
//
// A library's constructor runs with the loader's lock held, and may call us. So the order of locks is the loader's
// first and then `process_mutex`, and nothing here calls the loader while it holds `process_mutex`. No lock can
// therefore cover a whole redirection. Several threads may redirect one library at once, and every step is idempotent.
#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <deque>
#include <set>
#include <utility>

#include "cuda/toolchain/target.hpp"
#include "cuda/toolchain/toolchain.hpp"
#include "frontends/shim/journal.hpp"
#include "frontends/shim/service/nvrtc.hpp"
#include "util/config.hpp"
#include "util/fail.hpp"
#include "util/fork.hpp"
#include "util/own_files.hpp"
#include "util/strings.hpp"
#include "util/subprocess.hpp"

namespace preheat::shim {
namespace {

/// A real NVRTC in this process, and how far its redirection has come.
struct LoadedNvrtc {
  std::uintptr_t base = 0;  ///< Its load address, which identifies it, since it is never unloaded.
  Nvrtc nvrtc;
  int index_in_major = 0;    ///< How many NVRTCs of its major version were registered before it.
  std::string shim_path{};   ///< The path of its own copy of the shim, once `open_shim` has chosen one.
  bool is_finished = false;  ///< Its redirection has succeeded or failed, and is not tried again.
};

/// A function that a real NVRTC exports and the shim lacks, as when that NVRTC is newer than preheat. It must still be
/// redirected, since it may need the results of a compile that preheat has served.
struct UnknownFunction {
  Nvrtc* nvrtc = nullptr;
  const char* name = nullptr;

  friend bool operator==(const UnknownFunction&, const UnknownFunction&) = default;
};

/// Each unknown function needs an entry point of its own, and those are made at compile time. NVRTC has some thirty
/// functions in all, so this leaves ample room.
constexpr std::size_t trampoline_count = 64;

/// All that this process knows of its NVRTCs, guarded by `process_mutex`. Nothing is ever removed or moved, so pointers
/// into it stay valid without the lock.
struct Registry {
  std::deque<LoadedNvrtc> nvrtcs;
  std::map<const void*, Nvrtc*> by_shim_base;  ///< Each NVRTC, by the load address of its shim.
  std::map<const void*, Nvrtc*> by_marker;     ///< The same by the shim's marker, which saves a `dladdr` on every call.
  std::array<UnknownFunction, trampoline_count> unknown_functions;  ///< What each trampoline calls.
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

template <std::size_t place>
Word trampoline(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h) {
  const UnknownFunction& function = registry().unknown_functions[place];
  return preheat_shim_call_unknown(function.nvrtc, function.name, std::array{a, b, c, d, e, f, g, h}.data());
}

/// Returns an entry point that calls `function`, and the same one each time.
void* trampoline_for(const UnknownFunction& function) {
  constexpr auto trampolines = []<std::size_t... places>(std::index_sequence<places...>) {
    return std::array{&trampoline<places>...};
  }(std::make_index_sequence<trampoline_count>());
  const std::scoped_lock lock(process_mutex());
  auto& taken = registry().unknown_functions;
  auto* const place =
      std::ranges::find_if(taken, [&](const UnknownFunction& it) { return it == function || it == UnknownFunction{}; });
  if (place == taken.end())
    fail(ErrorKind::toolchain, "it has too many functions that preheat does not know; upgrade preheat");
  *place = function;
  return reinterpret_cast<void*>(trampolines.at(static_cast<std::size_t>(place - taken.begin())));
}

/// A shim has NVRTC's soname too, but links the service.
bool is_real_nvrtc(const LoadedObject& object) { return object.is_named_nvrtc() && !object.needs(service_file); }

/// Returns the registry's entry for the NVRTC that is loaded at `base`, and makes it on first sight. Returns null if
/// the library has been unloaded, is in another `dlmopen` namespace, or has only NVRTC's name.
LoadedNvrtc* register_nvrtc(std::uintptr_t base, const std::string& path) {
  const auto find = [&]() -> LoadedNvrtc* {
    const std::scoped_lock lock(process_mutex());
    const auto found = std::ranges::find(registry().nvrtcs, base, &LoadedNvrtc::base);
    return found != registry().nvrtcs.end() ? &*found : nullptr;
  };
  if (LoadedNvrtc* loaded = find()) return loaded;
  // This waits until the loader has finished with the library. The handle is never closed, so the library stays loaded.
  if (::dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD) == nullptr) return nullptr;
  Addresses functions;
  for_each_object([&](const LoadedObject& object) {
    if (object.base() == base && object.path() == path) functions = exported_functions(object);
    return functions.empty();
  });
  std::erase_if(functions,
                [](const auto& it) { return !it.first.starts_with("nvrtc") && !it.first.starts_with("__nvrtc"); });
  if (!functions.contains("nvrtcCompileProgram")) return nullptr;
  // If another thread has registered it meanwhile, `functions` may hold the shim's addresses, which must not be called.
  if (LoadedNvrtc* loaded = find()) return loaded;

  std::error_code ignored;
  Nvrtc nvrtc(fs::absolute(path, ignored), std::move(functions));
  const std::scoped_lock lock(process_mutex());
  if (LoadedNvrtc* loaded = find()) return loaded;
  const auto has_same_major = [&](const LoadedNvrtc& other) {
    return other.nvrtc.release() / 1000 == nvrtc.release() / 1000;
  };
  const auto index_in_major = static_cast<int>(std::ranges::count_if(registry().nvrtcs, has_same_major));
  return &registry().nvrtcs.emplace_back(LoadedNvrtc{base, std::move(nvrtc), index_in_major});
}

/// Returns every real NVRTC that is loaded now. They are registered after the walk, since that calls the loader.
std::vector<LoadedNvrtc*> loaded_nvrtcs() {
  std::vector<std::pair<std::uintptr_t, std::string>> places;
  for_each_object([&](const LoadedObject& object) {
    if (is_real_nvrtc(object)) places.emplace_back(object.base(), object.path());
    return true;
  });
  std::vector<LoadedNvrtc*> all;
  for (const auto& [base, path] : places) {
    if (LoadedNvrtc* loaded = register_nvrtc(base, path)) all.push_back(loaded);
  }
  return all;
}

/// Returns the load address of the object that holds `address`.
const void* base_of(const void* address) {
  Dl_info info{};
  ::dladdr(address, &info);
  return info.dli_fbase;
}

/// Waits until a `dlopen` that another thread has begun is finished. `dladdr` takes the lock that `dlopen` holds.
void wait_for_loader() { base_of(service_file); }

/// Loads the shim for this NVRTC, and returns its handle. Each NVRTC needs a shim of its own, since a function such as
/// `nvrtcVersion` has no argument that says which library is meant. The loader maps a file only once, so a second NVRTC
/// of the same major version gets a copy of the file, in memory.
void* open_shim(LoadedNvrtc& loaded) {
  const fs::path folder = own_directory() / "nvrtc";
  const fs::path file = folder / fmt::format("libnvrtc.so.{}", loaded.nvrtc.release() / 1000);
  if (!is_file(file)) fail(ErrorKind::toolchain, "there is no shim for it in {}", folder.native());
  std::unique_lock lock(process_mutex());
  if (loaded.index_in_major == 0) loaded.shim_path = file;
  if (loaded.shim_path.empty()) {
    // This is never closed. A later copy could otherwise get the same path, and the loader would take it for this one.
    const int copy = ::memfd_create("preheat-shim", MFD_CLOEXEC);
    if (!write_all(copy, read_file(file, limits::source_bytes))) fail_errno("cannot copy {}", file.native());
    loaded.shim_path = fmt::format("/proc/self/fd/{}", copy);
  }
  const std::string name = loaded.shim_path;
  lock.unlock();
  void* shim = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (shim == nullptr) fail(ErrorKind::toolchain, "{}", ::dlerror());
  return shim;
}

/// Redirects the addresses of `nvrtc`'s functions that code had taken before the symbol table was rewritten.
///
/// A client must use the shim for all functions or for none. If it compiled through the shim and called the real
/// `nvrtcGetCUBIN`, it would ask for the result of a compile that the real library never did.
///
/// - An object that links NVRTC has its slots replaced, and any copies in its variables.
/// - An object that uses `dlsym` can hold a real address only if the hook was `installed_late`. If it holds that of
///   `nvrtcCompileProgram`, it is left to use the real library, and `preheat_shim_list_unredirected` names it.
///   Otherwise it would get the shim's at its next look-up, so the addresses that it does hold are replaced.
void redirect_bound_references(const Nvrtc& nvrtc, const Addresses& replacements, bool installed_late) {
  std::map<void*, void*> by_address;
  for (const auto& [name, ours] : replacements) by_address[nvrtc.find(name)] = ours;
  for_each_object([&](const LoadedObject& object) {
    bool links = false;
    replace_imports(object, [&](std::string_view name, void* target) {
      if (!contains(name, "nvrtc") || nvrtc.find(name) == nullptr) return static_cast<void*>(nullptr);
      links = true;
      return target == nvrtc.find(name) ? by_address.at(target) : nullptr;
    });
    if (links ||
        (installed_late && !object.is_named_nvrtc() && !stores_address(object, nvrtc.find("nvrtcCompileProgram"))))
      replace_stored_addresses(object, by_address);
    return true;
  });
}

/// Loads a shim, points the real library's exported symbols at it, and then mends the references that were bound
/// earlier. Throws if there is no shim for this NVRTC, or if its symbols cannot be changed.
void redirect(LoadedNvrtc& loaded, bool installed_late) {
  Nvrtc& nvrtc = loaded.nvrtc;
  void* shim = open_shim(loaded);
  Addresses replacements;
  for (const auto& function : nvrtc.functions()) {
    void* ours = ::dlsym(shim, function.first.c_str());
    replacements[function.first] = ours != nullptr ? ours : trampoline_for({&nvrtc, function.first.c_str()});
  }
  const void* shim_base = base_of(replacements.at("nvrtcCompileProgram"));
  {
    const std::scoped_lock lock(process_mutex());
    registry().by_shim_base[shim_base] = &nvrtc;
  }
  std::optional<Error> failure;  // It is thrown after the walk, so as not to unwind through the loader.
  for_each_object([&](const LoadedObject& object) {
    try {
      if (object.base() == loaded.base && is_real_nvrtc(object)) replace_exports(object, replacements);
    } catch (const Error& error) {
      failure = error;
    }
    return !failure;
  });
  if (failure) throw Error(*failure);

  // Whatever is loaded from here on binds to the shim. But an object that another thread is loading right now may have
  // read the old symbols, so let the loader finish it before its slots are examined.
  wait_for_loader();
  redirect_bound_references(nvrtc, replacements, installed_late);
}

/// Redirects an NVRTC unless that has been tried already, and writes the outcome to the journal once.
void redirect_once(LoadedNvrtc& loaded, bool installed_late, const void* caller) {
  if (const std::scoped_lock lock(process_mutex()); loaded.is_finished) return;
  std::string failure;
  try {
    redirect(loaded, installed_late);
  } catch (const Error& error) {
    failure = error.message();
  }
  if (const std::scoped_lock lock(process_mutex()); std::exchange(loaded.is_finished, true)) return;
  const std::string which =
      fmt::format("NVRTC {} at {}", format_cuda_version(loaded.nvrtc.release()), loaded.nvrtc.path().native());
  if (failure.empty()) append_to_journal(JournalEvent::intercepted, which.c_str());
  // NVRTC first calls `dlsym` when it compiles. So if its own call led here, a compile is running that we have missed.
  if (caller != nullptr && base_of(caller) == base_of(loaded.nvrtc.find("nvrtcCompileProgram")))
    failure = "it compiled before the hook saw it, for a library's constructor or one opened with RTLD_DEEPBIND";
  if (!failure.empty()) append_to_journal(JournalEvent::not_intercepted, fmt::format("{}: {}", which, failure).c_str());
}

/// Makes every loaded object but the service call the hook's `dlsym`, as preloading the hook would have. The object
/// that holds `next_dlsym` is left out too, or a wrapper that calls the real one would be led back to itself.
///
/// An object must not be patched while the loader is still relocating it. So this notes the count of loads, waits for
/// the loader, and patches only if the count is still the same. Otherwise it starts again.
void patch_dlsym_imports(void* hooked_dlsym, const void* next_dlsym) {
  const auto next_base = reinterpret_cast<std::uintptr_t>(base_of(next_dlsym));
  // The lock of `for_each_object` guards these. After an unload, a new object may have a visited one's address.
  static auto* const visited = new std::set<const void*>;
  static std::uint64_t unloads = 0;
  for (bool is_stable = false; !is_stable;) {
    std::uint64_t loads = 0;
    for_each_object([&](const LoadedObject& object) { return (loads = object.loads()) == 0; });
    wait_for_loader();
    for_each_object([&](const LoadedObject& object) {
      is_stable = object.loads() == loads;
      if (std::exchange(unloads, object.unloads()) != object.unloads()) visited->clear();
      if (is_stable && object.base() != next_base && visited->insert(object.segments().data()).second) {
        replace_imports(object, [&](std::string_view name, void* /*target*/) {
          return name == "dlsym" && std::string_view(object.soname()) != service_file ? hooked_dlsym : nullptr;
        });
      }
      return is_stable;
    });
  }
}

/// Finds a real NVRTC for a shim that the program has linked or opened in NVRTC's place. It prefers one that is loaded
/// already, and otherwise loads one from where preheat looks for toolchains.
Nvrtc* search_for_nvrtc(int major) {
  const auto find_loaded = [&]() -> Nvrtc* {
    for (LoadedNvrtc* loaded : loaded_nvrtcs()) {
      if (loaded->nvrtc.release() / 1000 == major) return &loaded->nvrtc;
    }
    return nullptr;
  };
  if (Nvrtc* nvrtc = find_loaded()) return nvrtc;
  for (const fs::path& root : search_roots(Config({}))) {
    for (const Installation& installation : installations_under(root)) {
      if (installation.major != major || !installation.can_compile()) continue;
      ::dlopen(installation.builtins.c_str(), RTLD_LAZY);
      ::dlopen(installation.nvrtc.c_str(), RTLD_LAZY);
      if (Nvrtc* nvrtc = find_loaded()) return nvrtc;
    }
  }
  fail(ErrorKind::toolchain, "found no NVRTC {} for the shim to stand in front of; set PREHEAT_CUDA_ROOT", major);
}

}  // namespace
}  // namespace preheat::shim

using namespace preheat;
using namespace preheat::shim;

void preheat_shim_redirect(void* hooked_dlsym, const void* next_dlsym, const void* caller) noexcept {
  try {
    if (hooked_dlsym != nullptr) patch_dlsym_imports(hooked_dlsym, next_dlsym);
    for (LoadedNvrtc* loaded : loaded_nvrtcs()) redirect_once(*loaded, hooked_dlsym != nullptr, caller);
  } catch (const std::exception& error) {
    append_to_journal(JournalEvent::not_intercepted, error.what());
  }
}

void preheat_shim_list_unredirected(void (*visit)(void*, const char*), void* context) noexcept {
  for (const LoadedNvrtc* loaded : loaded_nvrtcs()) {
    const void* real = loaded->nvrtc.find("nvrtcCompileProgram");
    for_each_object([&](const LoadedObject& object) {
      if (!is_real_nvrtc(object) && stores_address(object, real)) visit(context, object.path());
      return true;
    });
  }
}

Nvrtc* preheat_shim_find_nvrtc(const void* address, int major) noexcept {
  const auto look_up = [](const std::map<const void*, Nvrtc*>& table, const void* key) {
    const std::scoped_lock lock(process_mutex());
    const auto found = table.find(key);
    return found != table.end() ? found->second : nullptr;
  };
  if (Nvrtc* nvrtc = look_up(registry().by_marker, address)) return nvrtc;
  Nvrtc* nvrtc = look_up(registry().by_shim_base, base_of(address));
  try {
    if (nvrtc == nullptr) nvrtc = search_for_nvrtc(major);
  } catch (const std::exception& error) {
    warn_once(error.what());
    static auto* const none = new Nvrtc;
    return none;
  }
  const std::scoped_lock lock(process_mutex());
  return registry().by_marker[address] = nvrtc;
}

void* preheat_shim_real_function(Nvrtc* nvrtc, const char* function) noexcept { return nvrtc->find(function); }
