// The shim, which is built once as libnvrtc.so.12 and once as libnvrtc.so.13. It defines every function that a known
// release of that major version exports, and each only forwards. frontends/shim/service.hpp shows how the parts fit.
#include <array>

#include "frontends/shim/service.hpp"

namespace {

using namespace preheat::shim;

/// Returns the real NVRTC that this copy of the shim stands for. The address of `marker` tells the service which copy
/// is asking.
Nvrtc* nvrtc() {
  static const char marker = 0;
  return preheat_shim_find_nvrtc(&marker, PREHEAT_CUDA_MAJOR);
}

/// Calls the real function. That is right if its answer does not depend on who has compiled the program.
template <class... Arguments>
int call_real(const char* function, Arguments... arguments) {
  const auto real = reinterpret_cast<int (*)(Arguments...)>(preheat_shim_real_function(nvrtc(), function));
  return real != nullptr ? real(arguments...) : result::internal_error;
}

}  // namespace

// Defines the two getters of an output that preheat can give.
#define PREHEAT_SERVED_OUTPUT(Name, output)                                     \
  int nvrtcGet##Name##Size(Handle program, std::size_t* size) {                 \
    return preheat_shim_output_size(nvrtc(), __func__, output, program, size);  \
  }                                                                             \
  int nvrtcGet##Name(Handle program, char* bytes) {                             \
    return preheat_shim_copy_output(nvrtc(), __func__, output, program, bytes); \
  }

// Defines the two getters of an output that only the real library makes: a compile that asks for it is passed through.
#define PREHEAT_PASSED_OUTPUT(Name)                                                                          \
  int nvrtcGet##Name##Size(Handle program, std::size_t* size) { return call_real(__func__, program, size); } \
  int nvrtcGet##Name(Handle program, char* bytes) { return call_real(__func__, program, bytes); }

// Defines a function that NVRTC exports with no documented prototype.
#define PREHEAT_UNDOCUMENTED(name)                                                                  \
  Word name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h) {                       \
    return preheat_shim_call_unknown(nvrtc(), __func__, std::array{a, b, c, d, e, f, g, h}.data()); \
  }

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)
extern "C" {

const char* nvrtcGetErrorString(int status) {
  const auto real = reinterpret_cast<const char* (*)(int)>(preheat_shim_real_function(nvrtc(), __func__));
  return real != nullptr ? real(status) : "preheat's shim found no NVRTC to stand in front of";
}
int nvrtcVersion(int* major, int* minor) { return call_real(__func__, major, minor); }
int nvrtcGetNumSupportedArchs(int* count) { return call_real(__func__, count); }
int nvrtcGetSupportedArchs(int* archs) { return call_real(__func__, archs); }

int nvrtcCreateProgram(Handle* program, const char* source, const char* name, int headers, const char* const* texts,
                       const char* const* names) {
  return preheat_shim_create(nvrtc(), program, source, name, headers, texts, names);
}
int nvrtcDestroyProgram(Handle* program) { return preheat_shim_destroy(nvrtc(), program); }
int nvrtcAddNameExpression(Handle program, const char* expression) {
  return preheat_shim_add_name(nvrtc(), program, expression);
}
int nvrtcSetFlowCallback(Handle program, FlowCallback callback, void* payload) {
  return preheat_shim_set_callback(nvrtc(), program, callback, payload);
}
int nvrtcCompileProgram(Handle program, int count, const char* const* options) {
  return preheat_shim_compile(nvrtc(), program, count, options);
}
int nvrtcGetLoweredName(Handle program, const char* expression, const char** name) {
  return preheat_shim_lowered_name(nvrtc(), program, expression, name);
}

PREHEAT_SERVED_OUTPUT(CUBIN, Output::cubin)
PREHEAT_SERVED_OUTPUT(PTX, Output::ptx)
PREHEAT_SERVED_OUTPUT(LTOIR, Output::ltoir)
PREHEAT_SERVED_OUTPUT(ProgramLog, Output::log)
PREHEAT_PASSED_OUTPUT(OptiXIR)

int nvrtcGetPCHHeapSize(std::size_t* size) { return call_real(__func__, size); }
int nvrtcSetPCHHeapSize(std::size_t size) { return call_real(__func__, size); }
int nvrtcGetPCHCreateStatus(Handle program) { return preheat_shim_pch_status(nvrtc(), program); }
int nvrtcGetPCHHeapSizeRequired(Handle program, std::size_t* size) {
  return preheat_shim_pch_bytes(nvrtc(), program, size);
}

PREHEAT_UNDOCUMENTED(__nvrtcCPEx)

#if PREHEAT_CUDA_MAJOR == 12
PREHEAT_SERVED_OUTPUT(NVVM, Output::ltoir)
#else
PREHEAT_PASSED_OUTPUT(TileIR)
PREHEAT_UNDOCUMENTED(__nvrtcNvvmHandle)

int nvrtcGetBundledHeadersInfo(void* info, const char** log) { return call_real(__func__, info, log); }
int nvrtcInstallBundledHeaders(const char* path, unsigned flags, const char** log) {
  return call_real(__func__, path, flags, log);
}
int nvrtcRemoveBundledHeaders(const char* path, const char** log) { return call_real(__func__, path, log); }
#endif

}  // extern "C"
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
