// The service's side of NVRTC's functions. Each looks up the `Program` that belongs to the handle, and answers from
// that if preheat has served its compile. Every other call goes to the real library, which also judges wrong arguments.
#include <algorithm>
#include <memory>

#include <fmt/core.h>

#include "frontends/shim/service/program.hpp"
#include "util/fork.hpp"

using namespace preheat::shim;

namespace {

/// Returns the table of live programs, which `process_mutex` guards. It is never destroyed, since a client may compile
/// while its process exits.
std::map<Handle, std::unique_ptr<Program>>& programs() {
  static auto* const all = new std::map<Handle, std::unique_ptr<Program>>;
  return *all;
}

/// Returns null for a handle that is invalid, or that was created before its NVRTC was redirected.
Program* find_program(Handle handle) {
  const std::scoped_lock lock(preheat::process_mutex());
  const auto found = programs().find(handle);
  return found != programs().end() ? found->second.get() : nullptr;
}

/// Returns the program if preheat has served its compile, and null if the real library must answer. If one of the
/// `arguments` is null, the program falls back to the real library, so that the client gets exactly its error.
template <class... Pointers>
const Program* find_served(Handle handle, Pointers... arguments) {
  Program* program = find_program(handle);
  if (program == nullptr || !program->served()) return nullptr;
  if (((arguments != nullptr) && ...)) return program;
  program->fall_back_to_nvrtc("a function was given a null pointer");
  return nullptr;
}

/// Keeps exceptions from crossing NVRTC's C interface. `Program` handles preheat's own errors, so what is left is a
/// failed allocation.
template <class Call>
int guarded(Call call) noexcept {
  try {
    return call();
  } catch (const std::exception&) {
    return result::out_of_memory;
  }
}

}  // namespace

int preheat_shim_create(Nvrtc* nvrtc, Handle* handle, const char* source, const char* name, int headers,
                        const char* const* texts, const char* const* names) noexcept {
  return guarded([&] {
    const int status = nvrtc->call("nvrtcCreateProgram", handle, source, name, headers, texts, names);
    if (status != result::success) return status;
    const auto count = static_cast<std::size_t>(headers);
    auto program =
        std::make_unique<Program>(*nvrtc, *handle, source, name, std::span(texts, count), std::span(names, count));
    const std::scoped_lock lock(preheat::process_mutex());
    programs()[*handle] = std::move(program);
    return status;
  });
}

int preheat_shim_destroy(Nvrtc* nvrtc, Handle* handle) noexcept {
  if (handle != nullptr) {
    const std::scoped_lock lock(preheat::process_mutex());
    programs().erase(*handle);
  }
  return nvrtc->call("nvrtcDestroyProgram", handle);
}

int preheat_shim_add_name(Nvrtc* nvrtc, Handle handle, const char* expression) noexcept {
  return guarded([&] {
    Program* program = find_program(handle);
    return program != nullptr ? program->add_name(expression)
                              : nvrtc->call("nvrtcAddNameExpression", handle, expression);
  });
}

int preheat_shim_set_callback(Nvrtc* nvrtc, Handle handle, FlowCallback callback, void* payload) noexcept {
  const int status = nvrtc->call("nvrtcSetFlowCallback", handle, callback, payload);
  if (Program* program = status == result::success ? find_program(handle) : nullptr)
    program->set_callback(callback, payload);
  return status;
}

int preheat_shim_compile(Nvrtc* nvrtc, Handle handle, int count, const char* const* options) noexcept {
  return guarded([&] {
    Program* program = find_program(handle);
    return program != nullptr
               ? program->compile(count, options)
               : pass_through(*nvrtc, handle, count, options, "the program was created before NVRTC was intercepted");
  });
}

int preheat_shim_output_size(Nvrtc* nvrtc, const char* function, Output output, Handle handle,
                             std::size_t* size) noexcept {
  return guarded([&] {
    const Program* program = find_served(handle, size);
    if (program == nullptr) return nvrtc->call(function, handle, size);
    *size = program->output(output).size();
    return result::success;
  });
}

int preheat_shim_copy_output(Nvrtc* nvrtc, const char* function, Output output, Handle handle, char* bytes) noexcept {
  return guarded([&] {
    // A client that sized a vector for an empty output passes null. The real program lacks that output too, so it can
    // answer without the compile that `find_served` would force on it.
    const Program* known = find_program(handle);
    const bool is_empty = known != nullptr && known->served() && known->output(output).empty();
    const Program* program = is_empty ? nullptr : find_served(handle, bytes);
    if (program == nullptr) return nvrtc->call(function, handle, bytes);
    std::ranges::copy(program->output(output), bytes);
    return result::success;
  });
}

int preheat_shim_lowered_name(Nvrtc* nvrtc, Handle handle, const char* expression, const char** name) noexcept {
  return guarded([&] {
    const Program* program = find_served(handle, expression, name);
    return program != nullptr ? program->lowered_name(expression, name)
                              : nvrtc->call("nvrtcGetLoweredName", handle, expression, name);
  });
}

// The real program answers these two unless preheat has made a PCH for it. Its answer is right for a served compile
// as well: that no PCH was attempted.
int preheat_shim_pch_status(Nvrtc* nvrtc, Handle handle) noexcept {
  const Program* program = find_program(handle);
  if (program != nullptr && program->created_pch_bytes() != 0) return result::success;
  return nvrtc->call("nvrtcGetPCHCreateStatus", handle);
}

int preheat_shim_pch_bytes(Nvrtc* nvrtc, Handle handle, std::size_t* size) noexcept {
  const int status = nvrtc->call("nvrtcGetPCHHeapSizeRequired", handle, size);
  const Program* program = status == result::success ? find_program(handle) : nullptr;
  if (program != nullptr && program->created_pch_bytes() != 0) *size = program->created_pch_bytes();
  return status;
}

Word preheat_shim_call_unknown(Nvrtc* nvrtc, const char* function, const Word* arguments) noexcept {
  const auto real = reinterpret_cast<Word (*)(Word, Word, Word, Word, Word, Word, Word, Word)>(nvrtc->find(function));
  if (real == nullptr) return result::internal_error;
  // Every function of NVRTC that takes a program takes it as its first argument.
  if (Program* program = find_program(LoadedObject::at<NvrtcProgram>(static_cast<std::uintptr_t>(arguments[0])))) {
    guarded([&] {
      program->fall_back_to_nvrtc(fmt::format("the program called {}, which preheat does not know", function));
      return result::success;
    });
  }
  return real(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5], arguments[6],
              arguments[7]);
}
