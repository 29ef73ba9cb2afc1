#include "frontends/shim/service/program.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <utility>

#include "compile/nvrtc/call/verbatim.hpp"
#include "frontends/shim/journal.hpp"
#include "util/config.hpp"
#include "util/environment.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"
#include "util/timeline.hpp"

namespace preheat::shim {
namespace {

/// Small beside any compile.
constexpr Seconds callback_interval{0.002};

// Flow callbacks, which say whether to cancel.
int always(void* /*payload*/, void* /*reserved*/) { return 1; }
int never(void* /*payload*/, void* /*reserved*/) { return 0; }

bool names_own_process(const Request& request) {
  std::string text = request.source + request.name + join(request.options.flags, " ");
  for (const fs::path& folder : request.options.include_dirs) text += folder;
  return std::ranges::any_of(std::array{"/proc/self", "/proc/thread-self", "/dev/fd", "/dev/stdin"},
                             [&](const char* path) { return contains(text, path); });
}

/// Then this thread may hold the loader's lock, which ours need for libcurl and to look up a host.
bool is_called_by_loader() {
  std::array<void*, 128> frames{};
  const int depth = ::backtrace(frames.data(), frames.size());
  return std::any_of(frames.begin(), frames.begin() + depth, [](const void* frame) {
    Dl_info info{};
    return ::dladdr(frame, &info) != 0 && reinterpret_cast<std::uintptr_t>(info.dli_fbase) == ::getauxval(AT_BASE);
  });
}

void record_since(Clock::time_point start, Event event, std::string_view text) {
  const auto spent = std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - start);
  record(event, std::string(text).c_str(), static_cast<std::uint64_t>(spent.count()));
}

void record_served(Clock::time_point start, const Record& served) {
  if (served.origin == Origin::compiler) {
    record_since(start, Event::compiled, served.pch ? to_string(*served.pch) : "");
  } else {
    record_since(start, Event::hit, to_string(served.origin));
  }
}

}  // namespace

Program::Program(Nvrtc& nvrtc, Handle handle, const char* source, const char* name,
                 std::span<const char* const> header_texts, std::span<const char* const> header_names)
    : nvrtc_(nvrtc), handle_(handle) {
  request_.source = source;
  request_.name = name != nullptr && *name != '\0' ? name : "default_program";
  for (std::size_t i = 0; i < header_names.size(); ++i) {
    if (header_names[i] == nullptr || header_texts[i] == nullptr) {
      obstacle_ = "an in-memory header is null";
    } else {
      request_.headers.emplace(header_names[i], header_texts[i]);  // NVRTC has refused a name given twice.
    }
  }
}

int Program::add_name(const char* expression) {
  if (real_is_behind_ && expression != nullptr) return result::no_names_after_compilation;
  const int status = nvrtc_.call("nvrtcAddNameExpression", handle_, expression);
  if (status == result::success) request_.kernels.emplace_back(expression);
  return status;
}

void Program::set_callback(FlowCallback callback, void* payload) {
  callback_ = callback;
  payload_ = payload;
}

int Program::compile(int count, const char* const* options) {
  const std::span given(options, options != nullptr ? static_cast<std::size_t>(std::max(count, 0)) : 0);
  if (std::ssize(given) != count || std::ranges::count(given, nullptr) != 0)
    hand_over("the options are no list of strings");
  if (!obstacle_.empty()) {
    hand_over(obstacle_);
    served_ = false;
    return pass_through(nvrtc_, handle_, count, options, obstacle_);
  }
  obstacle_ = "a program was compiled a second time";
  options_.assign(given.begin(), given.end());

  const Clock::time_point start = Clock::now();
  if (cancelled()) {  // NVRTC asks only once the source is parsed, so an error in that would come first.
    const int status = compile_for_real(always);
    record_since(start, Event::passed, "the program cancelled it before it began");
    return status;
  }
  try {
    if (const std::optional<Artifact> artifact = serve()) {
      result_ = contents_of(*artifact);
      record_served(start, artifact->record());
    } else {
      result_ = {.status = result::cancelled};
      record_since(start, Event::compiled, "");
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::pack) {
      const bool our_fault = error.kind() != ErrorKind::invalid_argument && error.kind() != ErrorKind::cancelled;
      if (our_fault) warn_once(error.message() + "; NVRTC compiles in the program's own process instead");
      return pass_through(nvrtc_, handle_, count, options, error.message());
    }
    result_ = {.log = fmt::format("preheat: error: {}\n", error.message()), .status = result::compilation};
    record_since(start, Event::refused, "");
  }
  served_ = real_is_behind_ = true;
  return result_.status;
}

std::optional<Artifact> Program::serve() {
  Request request = std::move(request_);
  take_nvrtc_options(request, options_, nvrtc_.release());
  if (environment_variable("PREHEAT_TIMEOUT").empty()) request.timeout = limits::timeout;  // NVRTC has none.

  if (names_own_process(request)) reject("it names a file by a path that leads elsewhere in another process");
  if (!environment_variable("PREHEAT_REMOTE").empty() && is_called_by_loader())
    reject("it came from a library's constructor, where no server can be reached");

  const bool asks_for_pch = request.reuse_preamble;
  const Job job = nvrtc_.submit(std::move(request), callback_ == nullptr);
  for (bool done = callback_ == nullptr; !done;) {
    done = job.wait_for(callback_interval);
    if (done && contents_of(job.get()).status != result::success) break;  // NVRTC would not have asked again.
    if (!cancelled()) continue;
    job.cancel();
    return std::nullopt;
  }
  Artifact artifact = job.get();
  if (contents_of(artifact).status == result::invalid_option) reject("NVRTC refuses the options");
  if (artifact.cuda_version() != nvrtc_.release())
    fail(ErrorKind::toolchain, "{} has been replaced since the program loaded it", nvrtc_.path().native());
  if (asks_for_pch && artifact.record().pch == PchStatus::created) created_pch_bytes_ = artifact.record().pch_bytes;
  return artifact;
}

int Program::compile_for_real(FlowCallback stand_in) {
  std::vector<const char*> options(options_.size());
  std::ranges::transform(options_, options.begin(), [](const std::string& option) { return option.c_str(); });
  if (callback_ != nullptr) nvrtc_.call("nvrtcSetFlowCallback", handle_, stand_in, payload_);
  const int status = nvrtc_.call("nvrtcCompileProgram", handle_, static_cast<int>(options.size()), options.data());
  if (callback_ != nullptr) nvrtc_.call("nvrtcSetFlowCallback", handle_, callback_, payload_);
  return status;
}

void Program::hand_over(std::string reason) {
  if (std::exchange(real_is_behind_, false)) {
    const Clock::time_point start = Clock::now();
    compile_for_real(result_.status == result::cancelled ? always : never);
    record_since(start, Event::passed, reason);
  }
  if (obstacle_.empty()) obstacle_ = std::move(reason);
}

std::string_view Program::output(Output output) const {
  const auto with_nul = [](const std::string& text) { return std::string_view(text.c_str(), text.size() + 1); };
  if (output == Output::log) return with_nul(result_.log);
  static const auto* const none = new std::string;
  const Emit emit = output == Output::ptx ? Emit::ptx : output == Output::cubin ? Emit::cubin : Emit::ltoir;
  const auto other = result_.other_code.find(emit);
  const std::string& code = emit == result_.emit                ? result_.code
                            : other != result_.other_code.end() ? other->second
                                                                : *none;
  return emit == Emit::ptx ? with_nul(code) : code;
}

int Program::lowered_name(const char* expression, const char** name) const {
  if (result_.status != result::success) return nvrtc_.call("nvrtcGetLoweredName", handle_, expression, name);
  const auto found = result_.lowered_names.find(std::string_view(expression));
  *name = found != result_.lowered_names.end() ? found->second.c_str() : nullptr;
  return *name != nullptr ? result::success : result::name_not_valid;
}

int pass_through(const Nvrtc& nvrtc, Handle handle, int count, const char* const* options, const std::string& reason) {
  const Clock::time_point start = Clock::now();
  const int status = nvrtc.call("nvrtcCompileProgram", handle, count, options);
  record_since(start, Event::passed, reason);
  if (status == result::success && lower_case(trim(environment_variable("PREHEAT_PACK_MODE"))) == "required")
    warn_once("a pack is required, yet NVRTC has compiled, since " + reason);
  return status;
}

}  // namespace preheat::shim
