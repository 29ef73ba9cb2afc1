#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache/artifact/artifact.hpp"
#include "frontends/shim/service/nvrtc.hpp"

namespace preheat::shim {

/// What the shim keeps beside one of the real library's programs. That one is given all that this one is, but for a
/// compile that we serve; so it can take over at any time. Like it, this is for one thread at a time.
class Program {
 public:
  Program(Nvrtc& nvrtc, Handle handle, const char* source, const char* name, std::span<const char* const> header_texts,
          std::span<const char* const> header_names);

  int add_name(const char* expression);
  void set_callback(FlowCallback callback, void* payload);
  int compile(int count, const char* const* options);

  /// Whether the results are ours to give.
  [[nodiscard]] bool served() const { return served_; }
  /// As NVRTC gives it, so text has a final NUL.
  [[nodiscard]] std::string_view output(Output output) const;
  int lowered_name(const char* expression, const char** name) const;
  /// The heap that its PCH needed, if the client asked for a PCH with `-pch` and this compile made one; otherwise 0.
  [[nodiscard]] std::size_t created_pch_bytes() const { return served_ ? created_pch_bytes_ : 0; }

  /// Brings the real program to where this one is, by compiling it if need be, and leaves any later compile to it.
  void hand_over(std::string reason);

 private:
  /// Nothing if the client cancelled it. Throws if the compile is one for the real library.
  std::optional<Artifact> serve();
  [[nodiscard]] bool cancelled() const { return callback_ != nullptr && callback_(payload_, nullptr) != 0; }
  /// With `stand_in` for the client's callback.
  int compile_for_real(FlowCallback stand_in);

  Nvrtc& nvrtc_;
  Handle handle_;
  Request request_;
  std::vector<std::string> options_;
  FlowCallback callback_ = nullptr;
  void* payload_ = nullptr;
  std::string obstacle_;  ///< Why its next compile is the real library's; empty if it is not.

  Artifact::Contents result_;  ///< It outlives `served_`, since the client holds pointers to its names.
  std::size_t created_pch_bytes_ = 0;
  bool served_ = false;
  bool real_is_behind_ = false;
};

/// Has the real library compile, and notes why.
int pass_through(const Nvrtc& nvrtc, Handle handle, int count, const char* const* options, const std::string& reason);

}  // namespace preheat::shim
