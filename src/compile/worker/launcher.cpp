#include "compile/worker/launcher.hpp"

#include <algorithm>

#include "util/environment.hpp"
#include "util/fail.hpp"
#include "util/serial.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Makes a worker's malloc use huge pages, and keep freed memory that the next compile would fault in again. This saves
/// about a tenth of every compile. Memory stays bounded because a worker that grows too large retires.
constexpr const char* malloc_tuning =
    "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=4194304:glibc.malloc.mmap_threshold=33554432:"
    "glibc.malloc.trim_threshold=1073741824";

/// A driver's first start on a machine with many GPUs takes tens of seconds.
constexpr Seconds driver_timeout{120};

/// Removes the libraries of NVIDIA's tools from a value of LD_PRELOAD.
std::string without_tool_libraries(std::string preload) {
  std::ranges::replace(preload, ' ', ':');
  std::vector<std::string> kept;
  for (const std::string_view library : split(preload, ':')) {
    const std::string name = lower_case(fs::path(library).filename().native());
    if (!contains(name, "injection") && !starts_with_any(name, {"libtreelauncher", "libsanitizer-"}))
      kept.emplace_back(library);
  }
  return join(kept, ":");
}

/// Returns this process's environment, less what NVIDIA's profilers and compute-sanitizer use to get into a process.
/// A helper needs the rest to see the same driver and devices as its caller, even if that driver is preloaded.
std::vector<std::string> helper_environment() {
  std::vector<std::string> entries;
  for (const std::string& entry : environment()) {
    const std::string name = entry.substr(0, entry.find('='));
    if (contains(name, "INJECTION") || starts_with_any(name, {"NV_COMPUTE_PROFILER_", "NV_CUDA_START_SUSPENDED"}))
      continue;
    entries.push_back(name == "LD_PRELOAD" ? name + "=" + without_tool_libraries(environment_variable("LD_PRELOAD"))
                                           : entry);
  }
  return entries;
}

template <class Report>
Report ask_helper(const fs::path& program, const std::vector<std::string>& arguments, const WaitOptions& wait_options) {
  for (int start = 0; start < max_worker_starts; ++start) {
    const Subprocess helper(program, arguments, helper_environment());
    const auto version = wait_options.receive(helper.channel());
    if (!version) continue;
    check_worker_version(program, *version);
    if (const auto answer = wait_options.receive(helper.channel()))
      return deserialise<Report>(*answer).value_or(Report{});
  }
  fail_for_no_answer(program);
}

}  // namespace

std::vector<std::string> compiler_environment() {
  std::vector<std::string> entries = environment();
  std::erase_if(entries, [](const std::string& entry) {
    return !starts_with_any(entry, {"NVRTC", "NVVM_", "LIBNVVM_", "NV_NVVM_", "__NVRTC"}) ||
           entry.starts_with("NVRTC_PCH_HEAP_SIZE=");  // The worker sets the heap's size itself.
  });
  std::ranges::sort(entries);
  return entries;
}

std::unique_ptr<Subprocess> start_parent_worker(const fs::path& program, std::vector<std::string> compiler_environment,
                                                bool detached) {
  for (std::string& entry : environment()) {
    if (starts_with_any(entry, {"LD_LIBRARY_PATH=", "TMPDIR=", "TZ="}))
      compiler_environment.push_back(std::move(entry));
  }
  compiler_environment.emplace_back(malloc_tuning);
  const std::vector<std::string> arguments{detached ? "serve-detached" : "serve"};
  auto worker = std::make_unique<Subprocess>(program, arguments, compiler_environment);
  if (detached) worker->reap();
  return worker;
}

void check_worker_version(const fs::path& program, const std::string& version) {
  if (version != worker_version()) {
    fail(ErrorKind::toolchain, "{} is version {:.40}, and this library is {}; install both from one build",
         program.native(), version, worker_version());
  }
}

void fail_for_no_answer(const fs::path& program) {
  fail(ErrorKind::toolchain, "{} ended without an answer; is it preheat's worker?", program.native());
}

DeviceReport query_devices(const fs::path& program) {
  return ask_helper<DeviceReport>(program, {"devices"}, {driver_timeout});
}

LinkerReport query_linker(const fs::path& program, const fs::path& nvjitlink, const WaitOptions& wait_options) {
  return ask_helper<LinkerReport>(program, {"linker", nvjitlink}, wait_options);
}

}  // namespace preheat
