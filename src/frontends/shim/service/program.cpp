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

/// How often the client's flow callback is asked while a worker compiles. This is short beside any compile, so
/// cancelling is prompt.
constexpr Seconds callback_interval{0.002};

// Flow callbacks with a fixed answer, which make the real library repeat what the client decided.
int always_cancel(void* /*payload*/, void* /*reserved*/) { return 1; }
int never_cancel(void* /*payload*/, void* /*reserved*/) { return 0; }

/// Returns whether the request mentions a path such as /proc/self/fd/3, which would be another file in a worker.
bool has_process_relative_path(const Request& request) {
  std::string text = request.source + request.name + join(request.options.flags, " ");
  for (const fs::path& folder : request.options.include_dirs) text += folder;
  return std::ranges::any_of(std::array{"/proc/self", "/proc/thread-self", "/dev/fd", "/dev/stdin"},
                             [&](const char* path) { return contains(text, path); });
}

/// Returns whether the dynamic loader is on this thread's stack, as it is in a library's constructor. The thread may
/// then hold the loader's lock. Our threads need that lock to load libcurl and to resolve a host's name, so waiting for
/// a remote cache would deadlock.
bool is_called_by_loader() {
  std::array<void*, 128> frames{};
  const int depth = ::backtrace(frames.data(), frames.size());
  return std::any_of(frames.begin(), frames.begin() + depth, [](const void* frame) {
    Dl_info info{};
    return ::dladdr(frame, &info) != 0 && reinterpret_cast<std::uintptr_t>(info.dli_fbase) == ::getauxval(AT_BASE);
  });
}

void journal_call(Clock::time_point start, JournalEvent event, std::string_view text) {
  const auto spent = std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - start);
  append_to_journal(event, std::string(text).c_str(), static_cast<std::uint64_t>(spent.count()));
}

void journal_served(Clock::time_point start, const Record& served) {
  if (served.origin == Origin::compiler) {
    journal_call(start, JournalEvent::compiled, served.pch ? to_string(*served.pch) : "");
  } else {
    journal_call(start, JournalEvent::hit, to_string(served.origin));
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
      pass_through_reason_ = "an in-memory header is null";
    } else {
      request_.headers.emplace(header_names[i], header_texts[i]);  // NVRTC has refused a name given twice.
    }
  }
}

int Program::add_name(const char* expression) {
  if (real_compile_skipped_ && expression != nullptr) return result::no_names_after_compilation;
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
    fall_back_to_nvrtc("an option is null, or their count is negative");
  if (!pass_through_reason_.empty()) {
    fall_back_to_nvrtc(pass_through_reason_);
    served_ = false;
    return pass_through(nvrtc_, handle_, count, options, pass_through_reason_);
  }
  pass_through_reason_ = "a program was compiled a second time";  // Only the first compile is served.
  options_.assign(given.begin(), given.end());

  const Clock::time_point start = Clock::now();
  // NVRTC first asks the callback once it has parsed the source, so a syntax error wins over a cancellation. Only the
  // real library can tell which of the two this compile ends with.
  if (cancelled()) {
    const int status = compile_with_nvrtc(always_cancel);
    journal_call(start, JournalEvent::passed_through, "the program cancelled it before it began");
    return status;
  }
  try {
    if (const std::optional<Artifact> artifact = serve()) {
      result_ = contents_of(*artifact);
      journal_served(start, artifact->record());
    } else {
      result_ = {.status = result::cancelled};
      journal_call(start, JournalEvent::compiled, "");
    }
  } catch (const Error& error) {
    // A required pack that lacks the request fails the compile. On any other error the real library compiles.
    if (error.kind() != ErrorKind::pack) {
      const bool our_fault = error.kind() != ErrorKind::invalid_argument && error.kind() != ErrorKind::cancelled;
      if (our_fault) warn_once(error.message() + "; NVRTC compiles in the program's own process instead");
      return pass_through(nvrtc_, handle_, count, options, error.message());
    }
    result_ = {.log = fmt::format("preheat: error: {}\n", error.message()), .status = result::compilation};
    journal_call(start, JournalEvent::pack_miss, "");
  }
  served_ = real_compile_skipped_ = true;
  return result_.status;
}

std::optional<Artifact> Program::serve() {
  Request request = std::move(request_);
  take_nvrtc_options(request, options_, nvrtc_.release());
  // NVRTC has no time-out, so take the longest unless the user has set one.
  if (environment_variable("PREHEAT_TIMEOUT").empty()) request.timeout = limits::timeout;

  if (has_process_relative_path(request)) reject("it names a file by a path that leads elsewhere in another process");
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

int Program::compile_with_nvrtc(FlowCallback replacement_callback) {
  std::vector<const char*> options(options_.size());
  std::ranges::transform(options_, options.begin(), [](const std::string& option) { return option.c_str(); });
  if (callback_ != nullptr) nvrtc_.call("nvrtcSetFlowCallback", handle_, replacement_callback, payload_);
  const int status = nvrtc_.call("nvrtcCompileProgram", handle_, static_cast<int>(options.size()), options.data());
  if (callback_ != nullptr) nvrtc_.call("nvrtcSetFlowCallback", handle_, callback_, payload_);
  return status;
}

void Program::fall_back_to_nvrtc(std::string reason) {
  if (std::exchange(real_compile_skipped_, false)) {
    const Clock::time_point start = Clock::now();
    compile_with_nvrtc(result_.status == result::cancelled ? always_cancel : never_cancel);
    journal_call(start, JournalEvent::passed_through, reason);
  }
  if (pass_through_reason_.empty()) pass_through_reason_ = std::move(reason);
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
  journal_call(start, JournalEvent::passed_through, reason);
  if (status == result::success && lower_case(trim(environment_variable("PREHEAT_PACK_MODE"))) == "required")
    warn_once("a pack is required, yet NVRTC has compiled, since " + reason);
  return status;
}

}  // namespace preheat::shim
