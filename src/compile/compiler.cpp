#include <cstdlib>
#include <tuple>

#include <preheat/compiler.hpp>

#include "compile/compiler_core.hpp"
#include "compile/disassembly.hpp"
#include "compile/internal_compiler.hpp"
#include "compile/link/inputs.hpp"
#include "compile/request/request.hpp"
#include "util/fail.hpp"

namespace preheat {

/// Makes the core on first use, and again in a forked child.
class Compiler::Impl {
 public:
  explicit Impl(const Settings& settings) : config_(settings) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    abandon_if_inherited();
    if (core_) host().blocking([this] { core_.reset(); });  // It sends what is left to upload.
  }

  CompilerCore& core() {
    const std::scoped_lock lock(process_mutex());
    abandon_if_inherited();
    if (!core_) core_ = std::make_unique<CompilerCore>(config_);
    return *core_;
  }

  [[nodiscard]] const Config& config() const { return config_; }
  /// Call this before the core is made.
  void pin(const PinnedNvrtc& nvrtc) { config_.pinned = nvrtc; }

 private:
  /// A forked child has none of the core's threads, so it can neither use nor destroy the core.
  void abandon_if_inherited() {
    if (core_ && core_->is_inherited()) std::ignore = core_.release();
  }

  Config config_;
  std::unique_ptr<CompilerCore> core_;
};

// A compiler that is never destroyed must still send its uploads and remove its files, so each is stopped at exit.
Compiler::Compiler(const Settings& settings) : impl_(std::make_shared<Impl>(settings)) {
  static std::vector<std::weak_ptr<Impl>>* all = nullptr;
  const std::scoped_lock lock(process_mutex());
  if (all == nullptr) {
    all = new std::vector<std::weak_ptr<Impl>>;
    std::atexit([] {
      std::unique_lock exiting(process_mutex());
      const std::vector<std::weak_ptr<Impl>> left = *all;
      exiting.unlock();
      for (const auto& weak : left) {
        if (const std::shared_ptr<Impl> impl = weak.lock()) impl->core().stop();
      }
    });
  }
  std::erase_if(*all, [](const auto& weak) { return weak.expired(); });
  all->push_back(impl_);
}

const Compiler& Compiler::shared() {
  static const Compiler* instance = nullptr;  // Never destroyed: other threads may still be using it at exit.
  const std::scoped_lock lock(process_mutex());
  if (instance == nullptr) instance = new Compiler;
  return *instance;
}

CompilerCore& InternalCompiler::core() const { return compiler_.impl_->core(); }

Compiler InternalCompiler::with_nvrtc(const Settings& settings, const PinnedNvrtc& nvrtc) {
  Compiler compiler(settings);
  compiler.impl_->pin(nvrtc);
  return compiler;
}

Job Compiler::submit(Request request) const {
  std::vector<Request> one;
  one.push_back(std::move(request));
  return submit_all(std::move(one)).front();
}

Artifact Compiler::compile(Request request) const { return submit(std::move(request)).get(); }

std::vector<Job> Compiler::submit_all(std::vector<Request> requests) const {
  return impl_->core().submit(std::move(requests));
}

Record Compiler::precompile(Request request) const {
  request = normalise(std::move(request));
  if (request.backend != Backend::nvrtc && request.backend != Backend::automatic)
    reject("the {} back end has no precompiled headers", to_string(request.backend));
  if (request.emit == Emit::fatbin) reject("a precompiled header is for one target; ask for a cubin, and not a fatbin");
  if (is_link(request)) request = compile_request_for(request, nullptr);
  const Preamble preamble(request, {});
  if (!preamble.no_pch_reason().empty())
    reject("{} has nothing to precompile: {}", request.name, preamble.no_pch_reason());
  request.source = preamble.standalone_source(request.source);
  request.kernels.clear();
  request.facts.clear();
  request.reuse_preamble = true;

  const auto attempt = [&] { return impl_->core().compile_bypassing_stores(request).record(); };
  Record record = attempt();
  if (record.pch == PchStatus::fallback) record = attempt();  // That cleared a damaged PCH away.
  if (record.pch != PchStatus::hit && record.pch != PchStatus::created) {
    throw Error(ErrorKind::invalid_argument, fmt::format("{} can have no PCH: {}", request.name, record.pch_reason), {},
                record);
  }
  return record;
}

std::string Compiler::disassemble(std::string_view code) const {
  return disassemble_cubins(code, impl_->core().services);
}

Settings Compiler::settings() const { return impl_->config().settings(); }

std::string Compiler::default_arch() const {
  return Target{impl_->core().backends.gpus().find().capability, {}}.real();
}

}  // namespace preheat
