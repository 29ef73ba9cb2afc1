// libnvrtc.so.12 and libnvrtc.so.13: all that the releases of one major version export. See frontends/shim/service.hpp.
#include <array>

#include "frontends/shim/service.hpp"

namespace {

using namespace preheat::shim;

Nvrtc* nvrtc() {
  static const char here = 0;
  return preheat_shim_behind(&here, PREHEAT_CUDA_MAJOR);
}

/// For a function whose answer is the same whether or not the real library has compiled the program.
template <class... Arguments>
int pass(const char* function, Arguments... arguments) {
  const auto real = reinterpret_cast<int (*)(Arguments...)>(preheat_shim_real(nvrtc(), function));
  return real != nullptr ? real(arguments...) : result::internal_error;
}

}  // namespace

#define PREHEAT_OUTPUT(Name, output)                                     \
  int nvrtcGet##Name##Size(Handle program, std::size_t* size) {          \
    return preheat_shim_size(nvrtc(), __func__, output, program, size);  \
  }                                                                      \
  int nvrtcGet##Name(Handle program, char* bytes) {                      \
    return preheat_shim_copy(nvrtc(), __func__, output, program, bytes); \
  }

// Only options that are passed through make these.
#define PREHEAT_FOREIGN_OUTPUT(Name)                                                                    \
  int nvrtcGet##Name##Size(Handle program, std::size_t* size) { return pass(__func__, program, size); } \
  int nvrtcGet##Name(Handle program, char* bytes) { return pass(__func__, program, bytes); }

#define PREHEAT_UNDOCUMENTED(name)                                                             \
  Word name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h) {                  \
    return preheat_shim_unknown(nvrtc(), __func__, std::array{a, b, c, d, e, f, g, h}.data()); \
  }

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)
extern "C" {

const char* nvrtcGetErrorString(int status) {
  const auto real = reinterpret_cast<const char* (*)(int)>(preheat_shim_real(nvrtc(), __func__));
  return real != nullptr ? real(status) : "preheat's shim found no NVRTC to stand in front of";
}
int nvrtcVersion(int* major, int* minor) { return pass(__func__, major, minor); }
int nvrtcGetNumSupportedArchs(int* count) { return pass(__func__, count); }
int nvrtcGetSupportedArchs(int* archs) { return pass(__func__, archs); }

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
  return preheat_shim_lowered(nvrtc(), program, expression, name);
}

PREHEAT_OUTPUT(CUBIN, Output::cubin)
PREHEAT_OUTPUT(PTX, Output::ptx)
PREHEAT_OUTPUT(LTOIR, Output::ltoir)
PREHEAT_OUTPUT(ProgramLog, Output::log)
PREHEAT_FOREIGN_OUTPUT(OptiXIR)

int nvrtcGetPCHHeapSize(std::size_t* size) { return pass(__func__, size); }
int nvrtcSetPCHHeapSize(std::size_t size) { return pass(__func__, size); }
int nvrtcGetPCHCreateStatus(Handle program) { return preheat_shim_pch_status(nvrtc(), program); }
int nvrtcGetPCHHeapSizeRequired(Handle program, std::size_t* size) {
  return preheat_shim_pch_bytes(nvrtc(), program, size);
}

PREHEAT_UNDOCUMENTED(__nvrtcCPEx)

#if PREHEAT_CUDA_MAJOR == 12
PREHEAT_OUTPUT(NVVM, Output::ltoir)
#else
PREHEAT_FOREIGN_OUTPUT(TileIR)
PREHEAT_UNDOCUMENTED(__nvrtcNvvmHandle)

int nvrtcGetBundledHeadersInfo(void* info, const char** log) { return pass(__func__, info, log); }
int nvrtcInstallBundledHeaders(const char* path, unsigned flags, const char** log) {
  return pass(__func__, path, flags, log);
}
int nvrtcRemoveBundledHeaders(const char* path, const char** log) { return pass(__func__, path, log); }
#endif

}  // extern "C"
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
