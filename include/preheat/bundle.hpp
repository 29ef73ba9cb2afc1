// CUB's block and warp primitives, precompiled to LTO-IR so that a kernel can call them without parsing CUB.
// docs/providers.md lists the primitives and their options.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <preheat/compiler.hpp>
#include <preheat/kernel.hpp>

namespace preheat {

/// One specialisation of a CUB primitive, wrapped in an `extern "C"` device function. Its scratch is the shared memory
/// that CUB calls `TempStorage`.
struct Provider {
  std::string name{};              ///< The name that kernels call it by, such as "block_merge_sort".
  std::string spec{};              ///< The spec that it was built from, with every default filled in.
  std::string symbol{};            ///< The symbol of the C function, for calls from other languages.
  std::size_t scratch_bytes = 0;   ///< The scratch that it needs for the whole block.
  std::size_t scratch_align = 1;   ///< The alignment of that scratch, in bytes.
  std::size_t scratch_offset = 0;  ///< Where its scratch starts within the bundle's.
};

/// How the providers of a bundle share their scratch, which decides where a kernel needs a barrier.
enum class ScratchLayout : std::uint8_t {
  shared,     ///< All providers use the same bytes. Synchronise between any two calls that use scratch.
  exclusive,  ///< Each provider has its own bytes. Synchronise only between two calls of the same provider.
};

/// The settings that apply to all providers of a `Bundle`.
struct BundleOptions {
  std::string name = "coop";  ///< Kernels include NAME.h, and find the providers in the namespace NAME.
  ScratchLayout scratch = ScratchLayout::shared;  ///< Whether the providers' scratch overlaps.
  Input source{};               ///< CUDA C++ that defines the structs and operators that the specs name.
  std::vector<Input> inputs{};  ///< Code that defines the specs' `extern_op`s. Kernels are linked with it too.
  Options options{};            ///< The compiler's options. Its macros are defined only within `source`.
};

/// The providers that one kernel calls, compiled together to LTO-IR, with a header that declares them. Construct it
/// from specs, and pass the kernel's request through `attach`. Copies are cheap, and safe to share among threads.
class Bundle {
 public:
  /// Compiles the providers, and waits for the result. A spec reads "block.merge_sort:type=f32,threads=128,items=4",
  /// and all specs must agree on the shape of the block. Throws an `Error` before compiling anything if a spec is
  /// invalid.
  explicit Bundle(const std::vector<std::string>& specs, BundleOptions options = {},
                  const Compiler& compiler = Compiler::shared());

  /// Returns `request` with the bundle's header among its in-memory headers, its LTO-IR among its inputs, and LTO
  /// turned on. A request with no target gets the bundle's. Throws an `Error` if the request already has a header of
  /// that name.
  [[nodiscard]] Request attach(Request request) const;

  /// Returns the providers' LTO-IR.
  [[nodiscard]] const Artifact& artifact() const;
  /// Returns the text of the header that CUDA C++ kernels include. It includes no other header.
  [[nodiscard]] const std::string& header() const;
  /// Returns the providers in the order of the specs. A spec that is repeated under the same name appears once.
  [[nodiscard]] const std::vector<Provider>& providers() const;
  /// Returns how many bytes of shared memory a block must give the providers.
  [[nodiscard]] std::size_t scratch_bytes() const;
  /// Returns the alignment that this shared memory needs, in bytes.
  [[nodiscard]] std::size_t scratch_align() const;
  /// Returns the only shape of block that may call the providers.
  [[nodiscard]] Dim3 block() const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

}  // namespace preheat
