#include "cuda/driver/driver.hpp"

#include <array>
#include <atomic>
#include <memory>

#include "cuda/toolchain/target.hpp"
#include "util/fail.hpp"
#include "util/fork.hpp"
#include "util/library.hpp"

namespace preheat {
namespace {

constexpr const char* library_name = "libcuda.so.1";

struct Loaded {
  Driver driver;
  std::uint32_t generation;  ///< The `fork_generation` in which it was initialised.
};

// No lock is held during cuInit, which can take seconds. If two threads race, both initialise the driver, which is
// harmless, and the first to finish publishes its copy here.
std::atomic<const Loaded*> initialised{nullptr};

/// Looks up every function, and returns whether all were found.
bool bind(Driver& driver, void* library) {
  bool complete = true;
#define PREHEAT_QUOTE(name) #name
#define PREHEAT_BIND(name) complete &= find_symbol(library, PREHEAT_QUOTE(name), driver.name);
  PREHEAT_DRIVER_FUNCTIONS(PREHEAT_BIND)
#undef PREHEAT_BIND
#undef PREHEAT_QUOTE
  return complete;
}

[[noreturn]] void fail_after_fork() {
  fail(ErrorKind::driver,
       "this process was forked after its parent began to use the GPU, so it can compile but not launch; fork before "
       "the first launch, or start the process afresh");
}

Driver load() {
  void* library = ::dlopen(library_name, RTLD_NOW);
  if (library == nullptr) fail(ErrorKind::driver, "found no NVIDIA driver: {}", ::dlerror());
  Driver driver;
  const bool complete = bind(driver, library);
  if (driver.cuDriverGetVersion != nullptr) driver.cuDriverGetVersion(&driver.version);
  if (!complete) {
    fail(ErrorKind::driver, "the NVIDIA driver serves CUDA {}, and preheat needs 12.0 or newer",
         format_cuda_version(driver.version));
  }
  const CUresult result = driver.cuInit(0);
  if (result == CUDA_ERROR_NOT_INITIALIZED) fail_after_fork();
  driver.check(result, "initialise the NVIDIA driver");
  return driver;
}

/// Returns the driver if the program has loaded it already, and otherwise null. It does not call cuInit.
const Driver* callers_driver() {
  static std::atomic<const Driver*> bound{nullptr};
  if (const Driver* driver = bound.load(std::memory_order_acquire)) return driver;
  void* library = ::dlopen(library_name, RTLD_NOW | RTLD_NOLOAD);
  auto driver = std::make_unique<Driver>();
  if (library == nullptr || !bind(*driver, library)) return nullptr;
  driver->cuDriverGetVersion(&driver->version);
  const Driver* earlier = nullptr;
  return bound.compare_exchange_strong(earlier, driver.get()) ? driver.release() : earlier;
}

}  // namespace

const Driver& Driver::get() {
  const Loaded* loaded = initialised.load(std::memory_order_acquire);
  if (loaded == nullptr) {
    const auto* fresh = new Loaded{load(), fork_generation()};
    if (initialised.compare_exchange_strong(loaded, fresh)) return fresh->driver;
    delete fresh;
  }
  if (loaded->generation != fork_generation()) fail_after_fork();
  return loaded->driver;
}

std::optional<GpuInfo> Driver::current_gpu() {
  const Loaded* loaded = initialised.load(std::memory_order_acquire);
  if (loaded != nullptr && loaded->generation != fork_generation()) return std::nullopt;
  const Driver* driver = loaded != nullptr ? &loaded->driver : callers_driver();
  CUdevice device = 0;
  if (driver == nullptr || !driver->has_context() || driver->cuCtxGetDevice(&device) != CUDA_SUCCESS)
    return std::nullopt;
  thread_local std::pair<CUdevice, int> last{-1, 0};
  if (last.first != device) last = {device, driver->capability(device)};
  return GpuInfo{last.second, driver->version};
}

void Driver::fail_to(std::string_view action, CUresult result) const {
  const char* name = nullptr;
  const char* text = nullptr;
  cuGetErrorName(result, &name);
  cuGetErrorString(result, &text);
  fail(ErrorKind::driver, "cannot {}: {} ({})", action, text != nullptr ? text : "unknown error",
       name != nullptr ? name : std::to_string(result));
}

int Driver::attribute(CUdevice device, CUdevice_attribute which) const {
  int value = 0;
  check(cuDeviceGetAttribute(&value, which, device), "query the device");
  return value;
}

std::string Driver::device_name(CUdevice device) const {
  std::array<char, 256> name{};
  check(cuDeviceGetName(name.data(), name.size() - 1, device), "name a device");
  return name.data();
}

int Driver::capability(CUdevice device) const {
  return (10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)) +
         attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

}  // namespace preheat
