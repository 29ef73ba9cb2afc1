// How a program's calls of NVRTC come to be served. docs/exec.md gives the user's view.
//
//   libpreheat-hook.so      is preloaded. Whatever a program opens, it enters by `dlsym`; there the hook sees that an
//                           NVRTC has been loaded, and calls
//   libpreheat-service.so   which holds the library, and points that NVRTC's exported symbols at
//   libnvrtc.so.12 or .13   the shim, which calls the service, or else the real functions.
//
// So the program finds and loads its own NVRTC in its own way, and all that it learns from that stays true: the
// release, the path, and which functions there are. Its program handles are the real library's, too.
#pragma once

#include <cstddef>
#include <cstdint>

namespace preheat::shim {

constexpr const char* hook_file = "libpreheat-hook.so";
constexpr const char* service_file = "libpreheat-service.so";

/// One real NVRTC.
class Nvrtc;
using Handle = struct NvrtcProgram*;
using FlowCallback = int (*)(void*, void*);
/// An argument or a result of a function that we do not know. Those of NVRTC's are all integers and pointers.
using Word = std::intptr_t;

enum class Output : std::uint8_t { cubin, ptx, ltoir, log };

/// Values of `nvrtcResult`.
namespace result {
constexpr int success = 0;
constexpr int out_of_memory = 1;
constexpr int invalid_option = 5;
constexpr int compilation = 6;
constexpr int no_names_after_compilation = 8;
constexpr int name_not_valid = 10;
constexpr int internal_error = 11;
constexpr int cancelled = 16;
}  // namespace result

}  // namespace preheat::shim

// The service's functions. In each, `function` names the real one, for what is passed on.
extern "C" {

/// Diverts each NVRTC that is loaded. Given the hook's `dlsym`, it also makes all loaded code call that.
/// `caller` is in the code whose call of `dlsym` led here, if one did.
void preheat_shim_divert(void* hooked_dlsym, const void* caller) noexcept;
/// Tells `visit` the path of each program or library that still holds the address of a real `nvrtcCompileProgram`.
void preheat_shim_find_bound(void (*visit)(void* context, const char* path), void* context) noexcept;

/// The NVRTC behind the shim that holds `address`. For a shim that a program has loaded by itself, one is looked for.
preheat::shim::Nvrtc* preheat_shim_behind(const void* address, int major) noexcept;
/// Null if it has none.
void* preheat_shim_real(preheat::shim::Nvrtc* nvrtc, const char* function) noexcept;

int preheat_shim_create(preheat::shim::Nvrtc* nvrtc, preheat::shim::Handle* handle, const char* source,
                        const char* name, int headers, const char* const* texts, const char* const* names) noexcept;
int preheat_shim_destroy(preheat::shim::Nvrtc* nvrtc, preheat::shim::Handle* handle) noexcept;
int preheat_shim_add_name(preheat::shim::Nvrtc* nvrtc, preheat::shim::Handle handle, const char* expression) noexcept;
int preheat_shim_set_callback(preheat::shim::Nvrtc* nvrtc, preheat::shim::Handle handle,
                              preheat::shim::FlowCallback callback, void* payload) noexcept;
int preheat_shim_compile(preheat::shim::Nvrtc* nvrtc, preheat::shim::Handle handle, int count,
                         const char* const* options) noexcept;
int preheat_shim_size(preheat::shim::Nvrtc* nvrtc, const char* function, preheat::shim::Output output,
                      preheat::shim::Handle handle, std::size_t* size) noexcept;
int preheat_shim_copy(preheat::shim::Nvrtc* nvrtc, const char* function, preheat::shim::Output output,
                      preheat::shim::Handle handle, char* bytes) noexcept;
int preheat_shim_lowered(preheat::shim::Nvrtc* nvrtc, preheat::shim::Handle handle, const char* expression,
                         const char** name) noexcept;
int preheat_shim_pch_status(preheat::shim::Nvrtc* nvrtc, preheat::shim::Handle handle) noexcept;
int preheat_shim_pch_bytes(preheat::shim::Nvrtc* nvrtc, preheat::shim::Handle handle, std::size_t* size) noexcept;
/// Calls a function that we do not know, with eight arguments, once any program among them is wholly the real one's.
preheat::shim::Word preheat_shim_unknown(preheat::shim::Nvrtc* nvrtc, const char* function,
                                         const preheat::shim::Word* arguments) noexcept;

/// The hook's: for a process that was not started with it. False if something else stands in for `dlsym`.
bool preheat_hook_install() noexcept;

}  // extern "C"
