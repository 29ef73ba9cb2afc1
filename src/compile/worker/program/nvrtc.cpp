#include "compile/worker/program/nvrtc.hpp"

#include <dlfcn.h>

#include "compile/worker/program/libc_wrappers.hpp"
#include "cuda/toolchain/target.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

void* load(const std::string& path) {
  void* library = ::dlopen(path.c_str(), RTLD_LAZY);
  if (library == nullptr) fail(ErrorKind::toolchain, "cannot load NVRTC: {}", ::dlerror());
  return library;
}

NvrtcCalls::Find load_confined(const std::string& path, const std::string& builtins_dir) {
  confine_libraries(builtins_dir);
  return [library = load(path)](const std::string& name) { return ::dlsym(library, name.c_str()); };
}

}  // namespace

Nvrtc::Nvrtc(const std::string& path, const std::string& builtins_dir)
    : NvrtcCalls(path, load_confined(path, builtins_dir)) {
  load(fmt::format("{}/libnvrtc-builtins.so.{}", builtins_dir, format_cuda_version(version())));
}

// The names of internal symbols contain a number that varies between runs unless -frandom-seed fixes it. Releases
// without that flag derive the number from the process ID, so they are given a false ID that is made from the seed.
Reply Nvrtc::compile_seeded(const Task& task, std::vector<std::string> extra_flags) {
  if (task.verbatim) return compile(task, extra_flags);
  if (takes_seed_) {
    extra_flags.push_back(fmt::format("-frandom-seed={}", task.seed));
    Reply reply = compile(task, extra_flags);
    if (reply.outcome != Outcome::rejected || !contains(reply.log, "unrecognized option " + extra_flags.back()))
      return reply;
    extra_flags.pop_back();
    takes_seed_ = false;
  }
  pretend_process_id(static_cast<int>(task.seed >> 1) | 1);
  Reply reply = compile(task, extra_flags);
  pretend_process_id(0);
  return reply;
}

}  // namespace preheat
