#include "compile/compiler.hpp"

#include <cstdlib>
#include <tuple>

#include "compile/link/inputs.hpp"
#include "compile/request/request.hpp"
#include "util/fail.hpp"

namespace preheat {

class Compiler::Impl {
 public:
  explicit Impl(const Settings& settings) : config_(settings) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    abandon_if_inherited();
    if (engine_) host().blocking([this] { engine_.reset(); });  // It sends what is left to upload.
  }

  Engine& engine() {
    const std::scoped_lock lock(process_mutex());
    abandon_if_inherited();
    if (!engine_) engine_ = std::make_unique<Engine>(config_);
    return *engine_;
  }

  [[nodiscard]] const Config& config() const { return config_; }
  /// Before the engine is made.
  void pin(const PinnedNvrtc& nvrtc) { config_.pinned = nvrtc; }

 private:
  /// A forked child has none of the engine's threads, so it can neither use nor destroy it.
  void abandon_if_inherited() {
    if (engine_ && engine_->inherited()) std::ignore = engine_.release();
  }

  Config config_;
  std::unique_ptr<Engine> engine_;
};

// One that is never destroyed must still send its uploads and remove its files, so each is stopped at exit.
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
        if (const std::shared_ptr<Impl> impl = weak.lock()) impl->engine().stop();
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

Engine& engine_of(const Compiler& compiler) { return compiler.impl_->engine(); }

Compiler compiler_with_nvrtc(const Settings& settings, const PinnedNvrtc& nvrtc) {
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
  return impl_->engine().submit(std::move(requests));
}

Record Compiler::precompile(Request request) const {
  request = normalise(std::move(request));
  if (request.backend == Backend::nvcc) reject("the nvcc back end has no precompiled headers");
  if (request.emit == Emit::fatbin) reject("a precompiled header is for one target; ask for a cubin, and not a fatbin");
  if (is_link(request)) request = part_of(request, nullptr);
  const Preamble preamble(request, {});
  if (!preamble.obstacle().empty()) reject("{} has nothing to precompile: {}", request.name, preamble.obstacle());
  request.source = preamble.as_source(request.source);
  request.kernels.clear();
  request.facts.clear();
  request.reuse_preamble = true;

  const auto attempt = [&] { return impl_->engine().submit({request}, true).front().get().record(); };
  Record record = attempt();
  if (record.pch == PchStatus::fallback) record = attempt();  // That cleared a damaged PCH away.
  if (record.pch != PchStatus::hit && record.pch != PchStatus::created) {
    throw Error(ErrorKind::invalid_argument, fmt::format("{} can have no PCH: {}", request.name, record.pch_reason), {},
                record);
  }
  return record;
}

std::string Compiler::disassemble(std::string_view code) const { return impl_->engine().disassemble(code); }

Settings Compiler::settings() const { return impl_->config().settings(); }

std::string Compiler::default_arch() const { return Target{impl_->engine().gpu().capability, {}}.real(); }

}  // namespace preheat
