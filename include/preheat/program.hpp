// The simplest way to compile kernels: name one, and get it ready to launch.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <preheat/compiler.hpp>
#include <preheat/kernel.hpp>
#include <preheat/request.hpp>

namespace preheat {

/// A source with its options, whose kernels are compiled when they are first asked for and then remembered. Asking
/// again is cheap enough to do before every launch, and does not notice edits to headers. Copies share their kernels,
/// and are safe to use from any thread.
class Program {
 public:
  /// Creates a program whose compiles are all copies of `request`. Any kernels that `request` names are part of each
  /// compile. If it names no target, each kernel is compiled for the device that is current when it is asked for.
  explicit Program(Request request, Compiler compiler = Compiler::shared());

  /// Creates a program from a file, which is read now.
  static Program from_file(const std::filesystem::path& path, Options options = {},
                           Compiler compiler = Compiler::shared());
  /// Creates a program from CUDA C++ in a string.
  static Program from_source(std::string source, Options options = {}, Compiler compiler = Compiler::shared());

  /// Returns a new program whose kernels are also linked with `dependencies`. This program does not change.
  [[nodiscard]] Program linked_with(std::vector<Input> dependencies) const;

  /// Returns the kernel that `expression` names, such as "merge_sort<float, 4>", and compiles it if need be. Each such
  /// kernel has a module of its own. Throws an `Error`, with the compiler's log, if the compile fails.
  [[nodiscard]] Kernel kernel(std::string_view expression) const;
  /// Returns several kernels from one compile, in order. They share a module, and therefore their global variables.
  [[nodiscard]] std::vector<Kernel> kernels(const std::vector<std::string>& expressions) const;
  /// Returns the request that `kernel` would compile, to pass to `Compiler::submit_all` or a `Tuner`.
  [[nodiscard]] Request request(std::string_view expression) const;

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace preheat
