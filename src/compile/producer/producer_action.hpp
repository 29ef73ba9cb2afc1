// PTX from a compiler that is not ours, such as CuTe DSL's.
#pragma once

#include <exception>
#include <functional>
#include <string>

#include <preheat/error.hpp>

#include "compile/action/action.hpp"

namespace preheat {

/// Caches what a function of the caller's gives, under a key that the caller vouches for. The function may run Python,
/// so this is for `Engine::run_here`.
class ProducerAction final : public Action {
 public:
  /// What `produce` throws is left in `thrown`, since a job can hold only an `Error`, and the caller wants its own
  /// exception back.
  ProducerAction(Request request, Fields key, std::function<std::string()> produce, std::exception_ptr& thrown)
      : Action(std::move(request)), key_(std::move(key)), produce_(std::move(produce)), thrown_(thrown) {}

  /// The caller's key need not cover all that differs between machines, so the result stays out of the shared cache. It
  /// stays out of packs too, because a saved operator already holds its PTX.
  [[nodiscard]] Storage storage() const override { return Storage::this_machine; }

  BuildKey build_key(DependencyResults /*inputs*/) override {
    return {[this] { return key_; }, Emit::ptx};
  }

  RunOutcome run(DependencyResults /*inputs*/, Report& report, const WaitOptions& /*wait_options*/) override {
    const Timeline::Phase phase(report.timeline, "compile");
    try {
      return Output{{.code = produce_(), .emit = Emit::ptx, .arch = request().options.arch, .producer = "producer"}};
    } catch (const std::exception&) {
      thrown_ = std::current_exception();
      throw Error(ErrorKind::compile, "the producer of " + request().name + " failed");
    }
  }

 private:
  Fields key_;
  std::function<std::string()> produce_;
  std::exception_ptr& thrown_;
};

}  // namespace preheat
