#include "cuda/driver/context.hpp"

#include <map>

#include "util/fail.hpp"
#include "util/fork.hpp"

namespace preheat {
namespace {

/// Returns a device's primary context. It is retained once and never released, and retained again after a reset.
CUcontext primary_context(const Driver& driver, int ordinal) {
  CUdevice device = 0;
  if (driver.cuDeviceGet(&device, ordinal) != CUDA_SUCCESS) {
    int devices = 0;
    driver.cuDeviceGetCount(&devices);
    reject("there is no device {}; the driver lists {}", ordinal, devices);
  }
  unsigned flags = 0;
  int active = 0;
  driver.cuDevicePrimaryCtxGetState(device, &flags, &active);

  std::unique_lock lock(process_mutex());
  static auto* const retained = new std::map<CUdevice, CUcontext>;
  if (const auto found = retained->find(device); active != 0 && found != retained->end()) return found->second;
  lock.unlock();
  CUcontext context = nullptr;
  driver.check(driver.cuDevicePrimaryCtxRetain(&context, device), fmt::format("start using device {}", ordinal));
  lock.lock();
  return (*retained)[device] = context;
}

}  // namespace

ContextScope::ContextScope(std::optional<int> device) : driver_(Driver::get()) {
  const bool has_context = !device && driver_.has_context();
  if (has_context && driver_.cuCtxGetId(nullptr, &id_) == CUDA_SUCCESS) return;
  // After a reset the caller's context is gone, but its device is still the one to use.
  CUdevice current = 0;
  if (has_context && driver_.cuCtxGetDevice(&current) != CUDA_SUCCESS) current = 0;
  CUcontext context = primary_context(driver_, device.value_or(current));
  driver_.check(driver_.cuCtxGetId(context, &id_), "identify the context");
  driver_.check(device ? driver_.cuCtxPushCurrent(context) : driver_.cuCtxSetCurrent(context),
                "make a context current");
  pushed_ = device.has_value();
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (pushed_) driver_.cuCtxPopCurrent(&popped);
}

std::optional<int> device_unless_current(std::optional<int> device) {
  CUdevice current = 0;  // A device's handle is its ordinal.
  return device && Driver::get().has_context() && Driver::get().cuCtxGetDevice(&current) == CUDA_SUCCESS &&
                 current == *device
             ? std::nullopt
             : device;
}

CUdevice ContextScope::device() const {
  CUdevice device = 0;
  driver_.check(driver_.cuCtxGetDevice(&device), "find the context's device");
  return device;
}

}  // namespace preheat
