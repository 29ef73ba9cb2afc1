// Putting a shim in front of each NVRTC in the process.
//
// The loader's locks are taken before `process_mutex`, since a library's constructor may call us; so nothing here calls
// the loader while it holds that. Threads may therefore divert one library at once, and each step can be done twice.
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
#include "util/strings.hpp"
#include "util/subprocess.hpp"

namespace preheat::shim {
namespace {

struct Known {
  std::uintptr_t base = 0;
  Nvrtc nvrtc;
  int earlier = 0;       ///< How many of its major version came before it.
  std::string shim{};    ///< What to open for a shim of its own.
  bool settled = false;  ///< It is diverted, or never will be.
};

/// A function that no shim has, being newer.
struct Newer {
  Nvrtc* nvrtc = nullptr;
  const char* name = nullptr;

  friend bool operator==(const Newer&, const Newer&) = default;
};
constexpr std::size_t most_newer = 64;

/// Guarded by `process_mutex`. Nothing is ever taken out.
struct Registry {
  std::deque<Known> known;
  std::map<const void*, Nvrtc*> by_shim;   ///< By the base of the shim.
  std::map<const void*, Nvrtc*> by_place;  ///< The same, by the address that the shim names itself with.
  std::array<Newer, most_newer> newer;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

template <std::size_t place>
Word call_newer(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h) {
  const Newer& newer = registry().newer[place];
  return preheat_shim_unknown(newer.nvrtc, newer.name, std::array{a, b, c, d, e, f, g, h}.data());
}

void* stand_in_for(const Newer& function) {
  constexpr auto stand_ins = []<std::size_t... places>(std::index_sequence<places...>) {
    return std::array{&call_newer<places>...};
  }(std::make_index_sequence<most_newer>());
  const std::scoped_lock lock(process_mutex());
  auto& taken = registry().newer;
  auto* const place = std::ranges::find_if(taken, [&](const Newer& it) { return it == function || it == Newer{}; });
  if (place == taken.end()) fail(ErrorKind::toolchain, "it has too many functions that preheat does not know");
  *place = function;
  return reinterpret_cast<void*>(stand_ins.at(static_cast<std::size_t>(place - taken.begin())));
}

bool is_real_nvrtc(const LoadedObject& object) { return object.is_named_nvrtc() && !object.needs(service_file); }

/// Once the loader has finished with it, and for good. Null if it is gone, or lies in another namespace.
Known* get_to_know(std::uintptr_t base, const std::string& path) {
  const auto find = [&]() -> Known* {
    const std::scoped_lock lock(process_mutex());
    const auto found = std::ranges::find(registry().known, base, &Known::base);
    return found != registry().known.end() ? &*found : nullptr;
  };
  if (Known* known = find()) return known;
  if (::dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD) == nullptr) return nullptr;
  Addresses functions;
  for_each_object([&](const LoadedObject& object) {
    if (object.base() == base && object.path() == path) functions = exported_functions(object);
    return functions.empty();
  });
  std::erase_if(functions,
                [](const auto& it) { return !it.first.starts_with("nvrtc") && !it.first.starts_with("__nvrtc"); });
  if (!functions.contains("nvrtcCompileProgram")) return nullptr;
  if (Known* known = find()) return known;  // Then those may be diverted already.

  std::error_code ignored;
  Nvrtc nvrtc(fs::absolute(path, ignored), std::move(functions));
  const std::scoped_lock lock(process_mutex());
  if (Known* known = find()) return known;
  const auto is_kin = [&](const Known& other) { return other.nvrtc.release() / 1000 == nvrtc.release() / 1000; };
  const auto earlier = static_cast<int>(std::ranges::count_if(registry().known, is_kin));
  return &registry().known.emplace_back(Known{base, std::move(nvrtc), earlier});
}

std::vector<Known*> loaded_nvrtcs() {
  std::vector<std::pair<std::uintptr_t, std::string>> places;
  for_each_object([&](const LoadedObject& object) {
    if (is_real_nvrtc(object)) places.emplace_back(object.base(), object.path());
    return true;
  });
  std::vector<Known*> all;
  for (const auto& [base, path] : places) {
    if (Known* known = get_to_know(base, path)) all.push_back(known);
  }
  return all;
}

const void* base_of(const void* address) {
  Dl_info info{};
  ::dladdr(address, &info);
  return info.dli_fbase;
}

/// A shim stands for one NVRTC, and the loader opens a file once; so a second NVRTC of a major version gets a copy.
void* open_shim(Known& known) {
  const fs::path folder = own_directory() / "nvrtc";
  const fs::path file = folder / fmt::format("libnvrtc.so.{}", known.nvrtc.release() / 1000);
  if (!is_file(file)) fail(ErrorKind::toolchain, "there is no shim for it in {}", folder.native());
  std::unique_lock lock(process_mutex());
  if (known.earlier == 0) known.shim = file;
  if (known.shim.empty()) {
    const int copy = ::memfd_create("preheat-shim", MFD_CLOEXEC);  // It stays open, so that its name stays its own.
    if (!write_all(copy, read_file(file, limits::source_bytes))) fail_errno("cannot copy {}", file.native());
    known.shim = fmt::format("/proc/self/fd/{}", copy);
  }
  const std::string name = known.shim;
  lock.unlock();
  void* shim = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (shim == nullptr) fail(ErrorKind::toolchain, "{}", ::dlerror());
  return shim;
}

/// Brings over the code that was loaded before `nvrtc` was diverted. Only code that links it can have taken an address,
/// unless the hook came `late`. Code that has looked up the one to compile with is left whole; any other would ask
/// the real library for what we had compiled.
void rebind(const Nvrtc& nvrtc, const Addresses& replacements, bool late) {
  std::map<void*, void*> by_address;
  for (const auto& [name, ours] : replacements) by_address[nvrtc.find(name)] = ours;
  for_each_object([&](const LoadedObject& object) {
    bool links = false;
    replace_imports(object, [&](std::string_view name, void* target) {
      if (!contains(name, "nvrtc") || nvrtc.find(name) == nullptr) return static_cast<void*>(nullptr);
      links = true;
      return target == nvrtc.find(name) ? by_address.at(target) : nullptr;
    });
    if (links || (late && !object.is_named_nvrtc() && !stores_address(object, nvrtc.find("nvrtcCompileProgram"))))
      replace_stored(object, by_address);
    return true;
  });
}

void divert(Known& known, bool late) {
  Nvrtc& nvrtc = known.nvrtc;
  void* shim = open_shim(known);
  Addresses replacements;
  for (const auto& function : nvrtc.functions()) {
    void* ours = ::dlsym(shim, function.first.c_str());
    replacements[function.first] = ours != nullptr ? ours : stand_in_for({&nvrtc, function.first.c_str()});
  }
  const void* shim_base = base_of(replacements.at("nvrtcCompileProgram"));
  {
    const std::scoped_lock lock(process_mutex());
    registry().by_shim[shim_base] = &nvrtc;
  }
  std::optional<Error> trouble;
  for_each_object([&](const LoadedObject& object) {
    try {
      if (object.base() == known.base && is_real_nvrtc(object)) replace_exports(object, replacements);
    } catch (const Error& error) {
      trouble = error;
    }
    return !trouble;
  });
  if (trouble) throw Error(*trouble);

  // What is loaded from here on binds to the shim. This waits for what another thread is loading, which may not have.
  base_of(shim_base);
  rebind(nvrtc, replacements, late);
}

void divert_once(Known& known, bool late, const void* caller) {
  if (const std::scoped_lock lock(process_mutex()); known.settled) return;
  std::string trouble;
  try {
    divert(known, late);
  } catch (const Error& error) {
    trouble = error.message();
  }
  if (const std::scoped_lock lock(process_mutex()); std::exchange(known.settled, true)) return;
  const std::string which =
      fmt::format("NVRTC {} at {}", format_cuda_version(known.nvrtc.release()), known.nvrtc.path().native());
  if (trouble.empty()) record(Event::diverted, which.c_str());
  // NVRTC itself first calls `dlsym` when it compiles.
  if (caller != nullptr && base_of(caller) == base_of(known.nvrtc.find("nvrtcCompileProgram")))
    trouble = "it compiled before the hook saw it, for a library's constructor or one opened with RTLD_DEEPBIND";
  if (!trouble.empty()) record(Event::escaped, fmt::format("{}: {}", which, trouble).c_str());
}

/// In a process that was not started with the hook, does what preloading would have.
void spread_hook(void* hooked_dlsym) {
  // Both are guarded by `for_each_object`.
  static auto* const visited = new std::set<const void*>;
  static std::uint64_t unloads = 0;
  for (bool whole = false; !whole;) {
    std::uint64_t loads = 0;
    for_each_object([&](const LoadedObject& object) { return (loads = object.loads()) == 0; });
    base_of(hooked_dlsym);  // Waits for what another thread is loading. If none has begun since, all are ready.
    for_each_object([&](const LoadedObject& object) {
      whole = object.loads() == loads;
      if (std::exchange(unloads, object.unloads()) != object.unloads()) visited->clear();
      if (whole && visited->insert(object.segments().data()).second) {
        replace_imports(object, [&](std::string_view name, void* /*target*/) {
          return name == "dlsym" && std::string_view(object.soname()) != service_file ? hooked_dlsym : nullptr;
        });
      }
      return whole;
    });
  }
}

/// For a shim that was loaded in NVRTC's place.
Nvrtc* find_nvrtc(int major) {
  const auto loaded = [&]() -> Nvrtc* {
    for (Known* known : loaded_nvrtcs()) {
      if (known->nvrtc.release() / 1000 == major) return &known->nvrtc;
    }
    return nullptr;
  };
  if (Nvrtc* nvrtc = loaded()) return nvrtc;
  for (const fs::path& root : search_roots(Config({}))) {
    for (const Installation& installation : installations_under(root)) {
      if (installation.major != major || !installation.can_compile()) continue;
      ::dlopen(installation.builtins.c_str(), RTLD_LAZY);
      ::dlopen(installation.nvrtc.c_str(), RTLD_LAZY);
      if (Nvrtc* nvrtc = loaded()) return nvrtc;
    }
  }
  fail(ErrorKind::toolchain, "found no NVRTC {} for the shim to stand in front of; set PREHEAT_CUDA_ROOT", major);
}

}  // namespace
}  // namespace preheat::shim

using namespace preheat;
using namespace preheat::shim;

void preheat_shim_divert(void* hooked_dlsym, const void* caller) noexcept {
  try {
    if (hooked_dlsym != nullptr) spread_hook(hooked_dlsym);
    for (Known* known : loaded_nvrtcs()) divert_once(*known, hooked_dlsym != nullptr, caller);
  } catch (const std::exception& error) {
    record(Event::escaped, error.what());
  }
}

void preheat_shim_find_bound(void (*visit)(void*, const char*), void* context) noexcept {
  for (const Known* known : loaded_nvrtcs()) {
    const void* real = known->nvrtc.find("nvrtcCompileProgram");
    for_each_object([&](const LoadedObject& object) {
      if (!is_real_nvrtc(object) && stores_address(object, real)) visit(context, object.path());
      return true;
    });
  }
}

Nvrtc* preheat_shim_behind(const void* address, int major) noexcept {
  const auto look_up = [](const std::map<const void*, Nvrtc*>& table, const void* key) {
    const std::scoped_lock lock(process_mutex());
    const auto found = table.find(key);
    return found != table.end() ? found->second : nullptr;
  };
  if (Nvrtc* nvrtc = look_up(registry().by_place, address)) return nvrtc;
  Nvrtc* nvrtc = look_up(registry().by_shim, base_of(address));
  try {
    if (nvrtc == nullptr) nvrtc = find_nvrtc(major);
  } catch (const std::exception& error) {
    warn_once(error.what());
    static auto* const none = new Nvrtc;
    return none;
  }
  const std::scoped_lock lock(process_mutex());
  return registry().by_place[address] = nvrtc;
}

void* preheat_shim_real(Nvrtc* nvrtc, const char* function) noexcept { return nvrtc->find(function); }
