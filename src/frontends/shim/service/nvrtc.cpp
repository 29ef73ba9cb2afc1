#include "frontends/shim/service/nvrtc.hpp"

#include <dlfcn.h>

#include <atomic>

#include "compile/internal_compiler.hpp"
#include "compile/nvrtc/call/verbatim.hpp"
#include "compile/worker/nvrtc_calls.hpp"
#include "cuda/toolchain/target.hpp"
#include "util/fail.hpp"
#include "util/fork.hpp"
#include "util/scope_exit.hpp"
#include "util/warnings.hpp"

namespace preheat::shim {

Nvrtc::Nvrtc(fs::path path, Addresses functions) : path_(std::move(path)), functions_(std::move(functions)) {
  int major = 0;
  int minor = 0;
  call("nvrtcVersion", &major, &minor);
  release_ = (1000 * major) + (10 * minor);
}

void* Nvrtc::find(std::string_view function) const {
  const auto found = functions_.find(function);
  return found != functions_.end() ? found->second : nullptr;
}

// In the order in which NVRTC would come by them: loaded already, beside it, or on the loader's path.
fs::path Nvrtc::find_builtins() const {
  const std::string name = "libnvrtc-builtins.so." + format_cuda_version(release_);
  void* library = ::dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  std::error_code ignored;
  for (const fs::path& place : {path_, fs::canonical(path_, ignored)}) {
    if (library == nullptr && is_file(place.parent_path() / name)) return place.parent_path() / name;
  }
  if (library == nullptr) library = ::dlopen(name.c_str(), RTLD_LAZY);
  const link_map* loaded = nullptr;
  if (library == nullptr || ::dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0)
    fail(ErrorKind::toolchain, "found no {} for {}", name, path_.native());
  return fs::absolute(loaded->l_name, ignored);
}

const Compiler& Nvrtc::compiler() {
  std::unique_lock lock(process_mutex());
  if (compiler_) return *compiler_;
  lock.unlock();  // The loader's lock comes first.
  const PinnedNvrtc pinned{release_, path_, find_builtins()};
  lock.lock();
  try {
    if (!compiler_) compiler_ = InternalCompiler::with_nvrtc({}, pinned);
  } catch (const Error& error) {
    fail(ErrorKind::system, "{}", error.message());  // A wrong setting is no fault of the call's.
  }
  return *compiler_;
}

// With no header to watch or precompile, all that a worker adds is that compiles run side by side. So a program that
// compiles such kernels one at a time never waits for one to start.
Job Nvrtc::submit(Request request, bool may_block) {
  static std::atomic<bool> busy{false};
  const InternalCompiler own(compiler());
  if (!may_block || !is_self_contained(request) || busy.exchange(true)) return own.submit_verbatim(std::move(request));
  const ScopeExit release([] { busy = false; });
  return own.submit_verbatim(std::move(request), [this](const Task& task) {
    return NvrtcCalls(path_, [this](const std::string& name) { return find(name); }).compile(task, {});
  });
}

void warn_once(const std::string& message) {
  const std::scoped_lock lock(process_mutex());  // So that no child is forked with the other lock held.
  static auto* const warnings = new Warnings(host().on_warning);  // Never destroyed: programs compile while they exit.
  warnings->once(message, message);
}

}  // namespace preheat::shim
