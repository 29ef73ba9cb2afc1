// NVRTC's calls, each handed to the program that it is about, or else to the real library.
#include <algorithm>
#include <memory>

#include <fmt/core.h>

#include "frontends/shim/service/program.hpp"
#include "util/fork.hpp"

using namespace preheat::shim;

namespace {

/// Guarded by `process_mutex`. Never destroyed: programs compile while they exit.
std::map<Handle, std::unique_ptr<Program>>& programs() {
  static auto* const all = new std::map<Handle, std::unique_ptr<Program>>;
  return *all;
}

/// Null for a handle that is none, or was made before the diversion.
Program* find_program(Handle handle) {
  const std::scoped_lock lock(preheat::process_mutex());
  const auto found = programs().find(handle);
  return found != programs().end() ? found->second.get() : nullptr;
}

/// The program, if its results are ours to give. What a null argument gets is for the real library to say.
template <class... Pointers>
const Program* find_served(Handle handle, Pointers... arguments) {
  Program* program = find_program(handle);
  if (program == nullptr || !program->served()) return nullptr;
  if (((arguments != nullptr) && ...)) return program;
  program->hand_over("a function was given a null pointer");
  return nullptr;
}

/// All that is left to be thrown here is want of memory.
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
    return program != nullptr ? program->compile(count, options)
                              : pass_through(*nvrtc, handle, count, options, "the shim did not see the program made");
  });
}

int preheat_shim_size(Nvrtc* nvrtc, const char* function, Output output, Handle handle, std::size_t* size) noexcept {
  return guarded([&] {
    const Program* program = find_served(handle, size);
    if (program == nullptr) return nvrtc->call(function, handle, size);
    *size = program->output(output).size();
    return result::success;
  });
}

int preheat_shim_copy(Nvrtc* nvrtc, const char* function, Output output, Handle handle, char* bytes) noexcept {
  return guarded([&] {
    // An empty vector's data is null, and the real program has no such output either.
    const Program* known = find_program(handle);
    const bool is_empty = known != nullptr && known->served() && known->output(output).empty();
    const Program* program = is_empty ? nullptr : find_served(handle, bytes);
    if (program == nullptr) return nvrtc->call(function, handle, bytes);
    std::ranges::copy(program->output(output), bytes);
    return result::success;
  });
}

int preheat_shim_lowered(Nvrtc* nvrtc, Handle handle, const char* expression, const char** name) noexcept {
  return guarded([&] {
    const Program* program = find_served(handle, expression, name);
    return program != nullptr ? program->lowered_name(expression, name)
                              : nvrtc->call("nvrtcGetLoweredName", handle, expression, name);
  });
}

// Unless we have made a PCH for the program, the real one has the right answers: it has attempted none.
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

Word preheat_shim_unknown(Nvrtc* nvrtc, const char* function, const Word* arguments) noexcept {
  const auto real = reinterpret_cast<Word (*)(Word, Word, Word, Word, Word, Word, Word, Word)>(nvrtc->find(function));
  if (real == nullptr) return result::internal_error;
  // Each of NVRTC's functions that has a program has it first.
  if (Program* program = find_program(LoadedObject::at<NvrtcProgram>(static_cast<std::uintptr_t>(arguments[0])))) {
    guarded([&] {
      program->hand_over(fmt::format("the program called {}, which preheat does not know", function));
      return result::success;
    });
  }
  return real(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5], arguments[6],
              arguments[7]);
}
