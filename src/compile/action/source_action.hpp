// What the actions that build a user's sources have in common.
#pragma once

#include <memory>
#include <string_view>

#include "compile/action/action.hpp"
#include "compile/action/services.hpp"
#include "cuda/toolchain/options.hpp"

namespace preheat {

/// What a `SourceAction` is given besides its request.
struct ActionContext {
  CompileServices& services;
  std::shared_ptr<const Submission> submission;
  WantedImage image;  ///< Which of a pack's images would serve, given the request's target or the GPU at hand.
};

/// The base of the compiles and of links. It knows how their results are found in packs, and which flags rule the
/// caches out.
class SourceAction : public Action {
 public:
  [[nodiscard]] PackSearch pack_search(const WaitOptions& wait_options) const override;

 protected:
  SourceAction(Request request, ActionContext context) : Action(std::move(request)), context_(std::move(context)) {}

  [[nodiscard]] const ActionContext& context() const { return context_; }
  [[nodiscard]] CompileServices& services() const { return context_.services; }
  [[nodiscard]] const Submission& submission() const { return *context_.submission; }

  /// Returns the build key of a compile. `compiler` tells one build of the compiler from another, and `backend` is the
  /// label under which the result is packed.
  [[nodiscard]] BuildKey compile_key(std::string_view backend, const Fields& compiler) const;
  /// Does so under the label of the request's own back end.
  [[nodiscard]] BuildKey compile_key(const Fields& compiler) const {
    return compile_key(backend_label(request().backend), compiler);
  }
  /// Warns once of each flag that asks for a file which this back end will not write.
  void warn_of_unwritten_files() const;

 private:
  ActionContext context_;
};

}  // namespace preheat
