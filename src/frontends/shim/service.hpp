// How another program's calls of NVRTC reach preheat, and the C interface between the three libraries that do it.
// docs/exec.md gives the user's view.
//
//   libpreheat-hook.so      (stubs/hook.cpp) is preloaded into every process of the command, and wraps `dlsym`. When it
//                           sees that the process has loaded an NVRTC, it loads the service.
//   libpreheat-service.so   (service/) holds preheat itself. It redirects that NVRTC: it rewrites the library's dynamic
//                           symbol table, and the references that are bound already, so that they lead to the shim.
//   libnvrtc.so.12 or .13   (stubs/nvrtc.cpp) is the shim, which has NVRTC's functions. Each calls the service, which
//                           answers from preheat's compile or passes the call through to the real function.
//
// The obvious ways fail. Preloading NVRTC's symbols does not affect `dlopen` followed by `dlsym`, which is how most
// clients come by them. A replacement library on LD_LIBRARY_PATH does not affect a `dlopen` of a full path, and
// misleads clients that find the rest of CUDA from NVRTC's path. With redirection the program finds and loads its own
// NVRTC in its own way, so all that it learns from that stays true: the release, the path, and which functions exist.
// Its `nvrtcProgram` handles are the real library's too, so any call can be passed through.
#pragma once

#include <cstddef>
#include <cstdint>

namespace preheat::shim {

constexpr const char* hook_file = "libpreheat-hook.so";
/// This environment variable names `preheat-nvcc`, which the hook starts in place of any nvcc.
constexpr const char* drop_in_variable = "PREHEAT_EXEC_NVCC";
constexpr const char* service_file = "libpreheat-service.so";

/// One real NVRTC library. Only the service sees its definition.
class Nvrtc;
/// An `nvrtcProgram`.
using Handle = struct NvrtcProgram*;
/// The callback of `nvrtcSetFlowCallback`, which returns 1 to cancel the compile.
using FlowCallback = int (*)(void*, void*);
/// An argument or the result of a function whose prototype we do not know. NVRTC's functions take and return only
/// integers and pointers, so passing on eight words is right for any that has up to eight parameters.
using Word = std::intptr_t;

/// The outputs that preheat can give in answer to `nvrtcGetCUBIN` and its like.
enum class Output : std::uint8_t { cubin, ptx, ltoir, log };

/// The values of `nvrtcResult` that the shim uses.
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

// The service exports the functions named `preheat_shim_*`. A parameter `function` is the name of the real function to
// call if the call is passed through.
extern "C" {

/// Redirects each loaded NVRTC that is not redirected yet. `hooked_dlsym` is null if the hook was preloaded; otherwise
/// it is the hook's `dlsym`, which all loaded code is then patched to call. `next_dlsym` is the one to which the hook
/// passes calls on. `caller` is the return address of the call of `dlsym` that led here, or null.
void preheat_shim_redirect(void* hooked_dlsym, const void* next_dlsym, const void* caller) noexcept;
/// Calls `visit` with the path of each program or library that still holds the address of a real
/// `nvrtcCompileProgram`, and so compiles without preheat.
void preheat_shim_list_unredirected(void (*visit)(void* context, const char* path), void* context) noexcept;

/// Returns the real NVRTC that a shim stands for; `address` is any fixed address inside that shim. If the program has
/// loaded the shim by itself, this looks for an NVRTC of the `major` version. It never returns null: if there is no
/// NVRTC, it warns and returns one that has no functions.
preheat::shim::Nvrtc* preheat_shim_find_nvrtc(const void* address, int major) noexcept;
/// Returns the address of the real library's function, or null if it has none of this name.
void* preheat_shim_real_function(preheat::shim::Nvrtc* nvrtc, const char* function) noexcept;

// These implement the NVRTC functions of similar names, and return an `nvrtcResult`.
int preheat_shim_create(preheat::shim::Nvrtc* nvrtc, preheat::shim::Handle* handle, const char* source,
                        const char* name, int headers, const char* const* texts, const char* const* names) noexcept;
int preheat_shim_destroy(preheat::shim::Nvrtc* nvrtc, preheat::shim::Handle* handle) noexcept;
int preheat_shim_add_name(preheat::shim::Nvrtc* nvrtc, preheat::shim::Handle handle, const char* expression) noexcept;
int preheat_shim_set_callback(preheat::shim::Nvrtc* nvrtc, preheat::shim::Handle handle,
                              preheat::shim::FlowCallback callback, void* payload) noexcept;
int preheat_shim_compile(preheat::shim::Nvrtc* nvrtc, preheat::shim::Handle handle, int count,
                         const char* const* options) noexcept;
int preheat_shim_output_size(preheat::shim::Nvrtc* nvrtc, const char* function, preheat::shim::Output output,
                             preheat::shim::Handle handle, std::size_t* size) noexcept;
int preheat_shim_copy_output(preheat::shim::Nvrtc* nvrtc, const char* function, preheat::shim::Output output,
                             preheat::shim::Handle handle, char* bytes) noexcept;
int preheat_shim_lowered_name(preheat::shim::Nvrtc* nvrtc, preheat::shim::Handle handle, const char* expression,
                              const char** name) noexcept;
int preheat_shim_pch_status(preheat::shim::Nvrtc* nvrtc, preheat::shim::Handle handle) noexcept;
int preheat_shim_pch_bytes(preheat::shim::Nvrtc* nvrtc, preheat::shim::Handle handle, std::size_t* size) noexcept;

/// Calls a real function that preheat does not know, with eight `arguments`. The function may need what a compile
/// leaves in the real program, so if preheat has served that program, the real library first compiles it too.
preheat::shim::Word preheat_shim_call_unknown(preheat::shim::Nvrtc* nvrtc, const char* function,
                                              const preheat::shim::Word* arguments) noexcept;

/// The hook exports this one. It installs the hook in a process that was started without it, for
/// `preheat.accelerate`.
void preheat_hook_install() noexcept;

}  // extern "C"
