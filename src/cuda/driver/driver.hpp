#pragma once

#include <cuda.h>

#include <optional>
#include <string>
#include <string_view>

// CUDA 13's header maps this one to a version that drivers before 12.8 lack.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* ms, CUevent start, CUevent end);  // NOLINT(readability-*)

namespace preheat {

// All are in the driver of CUDA 12.0. `cuda.h` maps some to versioned symbols, and the macros below follow it.
#define PREHEAT_DRIVER_FUNCTIONS(X)              \
  X(cuCtxGetCurrent)                             \
  X(cuCtxGetDevice)                              \
  X(cuCtxGetId)                                  \
  X(cuCtxPopCurrent)                             \
  X(cuCtxPushCurrent)                            \
  X(cuCtxSetCurrent)                             \
  X(cuCtxSynchronize)                            \
  X(cuDeviceGet)                                 \
  X(cuDeviceGetAttribute)                        \
  X(cuDeviceGetCount)                            \
  X(cuDeviceGetName)                             \
  X(cuDevicePrimaryCtxGetState)                  \
  X(cuDevicePrimaryCtxRetain)                    \
  X(cuDriverGetVersion)                          \
  X(cuEventCreate)                               \
  X(cuEventDestroy)                              \
  X(cuEventElapsedTime)                          \
  X(cuEventQuery)                                \
  X(cuEventRecord)                               \
  X(cuEventSynchronize)                          \
  X(cuFuncGetAttribute)                          \
  X(cuFuncSetAttribute)                          \
  X(cuGetErrorName)                              \
  X(cuGetErrorString)                            \
  X(cuInit)                                      \
  X(cuLaunchKernel)                              \
  X(cuLaunchKernelEx)                            \
  X(cuLibraryGetGlobal)                          \
  X(cuLibraryGetModule)                          \
  X(cuLibraryLoadData)                           \
  X(cuLibraryUnload)                             \
  X(cuMemAlloc)                                  \
  X(cuMemFree)                                   \
  X(cuMemcpyDtoH)                                \
  X(cuMemcpyHtoD)                                \
  X(cuMemsetD8Async)                             \
  X(cuModuleGetFunction)                         \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
  X(cuPointerGetAttributes)                      \
  X(cuStreamIsCapturing)                         \
  X(cuStreamSynchronize)                         \
  X(cuStreamWaitEvent)                           \
  X(cuTensorMapEncodeTiled)                      \
  X(cuThreadExchangeStreamCaptureMode)

struct GpuFacts {
  int capability = 0;  ///< 10 * major + minor
  int driver_version = 0;
};

/// The CUDA driver, loaded at run time.
struct Driver {
  /// Loads and initialises it. A process forked after that cannot use it, and is told so.
  static const Driver& get();

  /// The GPU of this thread's current context, if there is one. It neither loads nor initialises anything.
  static std::optional<GpuFacts> current_gpu();

  /// Throws unless `result` is success. `action` completes "cannot ...".
  void check(CUresult result, std::string_view action) const {
    if (result != CUDA_SUCCESS) fail_to(action, result);
  }
  [[noreturn]] void fail_to(std::string_view action, CUresult result) const;

  /// Whether this thread has one. Asking its device instead would fail, which compute-sanitizer counts as an error.
  [[nodiscard]] bool has_context() const {
    CUcontext context = nullptr;
    return cuCtxGetCurrent(&context) == CUDA_SUCCESS && context != nullptr;
  }
  [[nodiscard]] int attribute(CUdevice device, CUdevice_attribute which) const;
  [[nodiscard]] std::string device_name(CUdevice device) const;
  /// 10 * major + minor
  [[nodiscard]] int capability(CUdevice device) const;

  int version = 0;  ///< The newest CUDA that it serves, as 1000 * major + 10 * minor.

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define PREHEAT_DECLARE(name) decltype(&::name) name = nullptr;
  PREHEAT_DRIVER_FUNCTIONS(PREHEAT_DECLARE)
#undef PREHEAT_DECLARE
};

}  // namespace preheat
