// The state that the shim keeps for each `nvrtcProgram`, and the choice between serving its compile and passing it on.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache/artifact/artifact.hpp"
#include "frontends/shim/service/nvrtc.hpp"

namespace preheat::shim {

/// The shadow of one real `nvrtcProgram`. It collects the source, headers and name expressions into a `Request`, and
/// holds the results once preheat has served the compile.
///
/// The real program gets every call too, except for a compile that preheat serves. So it is never more than that one
/// compile behind, and `fall_back_to_nvrtc` can let it take over at any time, for whatever preheat cannot answer
/// exactly as NVRTC would. Like an `nvrtcProgram`, this is for one thread at a time.
class Program {
 public:
  Program(Nvrtc& nvrtc, Handle handle, const char* source, const char* name, std::span<const char* const> header_texts,
          std::span<const char* const> header_names);

  // These implement nvrtcAddNameExpression, nvrtcSetFlowCallback and nvrtcCompileProgram.
  int add_name(const char* expression);
  void set_callback(FlowCallback callback, void* payload);
  int compile(int count, const char* const* options);

  /// Returns whether preheat served the latest compile, so that its results come from here and not from NVRTC.
  [[nodiscard]] bool served() const { return served_; }
  /// Returns an output of a served compile in the form that NVRTC gives it: PTX and the log end with a NUL.
  [[nodiscard]] std::string_view output(Output output) const;
  int lowered_name(const char* expression, const char** name) const;
  /// Returns the heap size of the PCH if the client passed `-pch` and this compile made one, and otherwise 0.
  [[nodiscard]] std::size_t created_pch_bytes() const { return served_ ? created_pch_bytes_ : 0; }

  /// Runs on the real program the compile that it has skipped, if there is one, and passes every later compile through.
  /// The `reason` goes into the summary.
  void fall_back_to_nvrtc(std::string reason);

 private:
  /// Gets the result from preheat, or nothing if the client's callback cancels the compile. Throws if preheat cannot
  /// serve it; the message is then the reason for passing it through.
  std::optional<Artifact> serve();
  [[nodiscard]] bool cancelled() const { return callback_ != nullptr && callback_(payload_, nullptr) != 0; }
  /// Compiles the real program with the saved options. The client's flow callback, if there is one, has been asked
  /// already, so NVRTC asks `replacement_callback` in its place.
  int compile_with_nvrtc(FlowCallback replacement_callback);

  Nvrtc& nvrtc_;
  Handle handle_;
  Request request_;
  std::vector<std::string> options_;
  FlowCallback callback_ = nullptr;
  void* payload_ = nullptr;
  std::string pass_through_reason_;  ///< Why the next compile must be passed through; empty if preheat may serve it.

  /// The served result. It is kept even after a second compile, since the client holds pointers to its lowered names.
  Artifact::Contents result_;
  std::size_t created_pch_bytes_ = 0;
  bool served_ = false;
  bool real_compile_skipped_ = false;  ///< Preheat has served a compile that the real program has not done.
};

/// Lets the real library compile, writes the `reason` to the journal, and returns the `nvrtcResult`.
int pass_through(const Nvrtc& nvrtc, Handle handle, int count, const char* const* options, const std::string& reason);

}  // namespace preheat::shim
