// Reading the kernels, targets and resource usage out of compiled code.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <preheat/artifact.hpp>

namespace preheat {

/// What the compiled code says about one kernel. A field is empty if that kind of code does not record it; PTX, for
/// example, has no register count.
struct KernelReport {
  std::string symbol{};  ///< The symbol in the code, which is mangled unless it is `extern "C"`.
  std::string name{};    ///< The demangled name.
  std::string arch{};    ///< The target, such as "sm_90".
  /// The parameters, in order. One whose type is unknown has only a size, and the kind `TypeKind::none`.
  std::vector<Parameter> parameters{};
  std::optional<std::uint32_t> registers{};     ///< The registers that each thread uses.
  std::optional<std::uint32_t> spills{};        ///< The number of instructions that spill or reload a register.
  std::optional<std::uint32_t> stack_bytes{};   ///< The size of each thread's stack frame.
  std::optional<std::uint32_t> shared_bytes{};  ///< The static shared memory of each block.

  friend bool operator==(const KernelReport&, const KernelReport&) = default;
};

/// What `inspect` found in a piece of code. Fatbins, object files, archives and libraries are containers, which may
/// hold code for several targets.
struct Inspection {
  std::string kind{};                   ///< "cubin", "ptx", "ltoir", "fatbin", "object", "archive" or "library".
  std::uint64_t bytes = 0;              ///< The size of the code.
  std::string arch{};                   ///< The target. It is empty for a container.
  std::string ptx_isa{};                ///< For PTX, its ISA version, such as "9.0".
  int cuda_version = 0;                 ///< The release that produced it, as 1000 * major + 10 * minor, or 0.
  std::vector<std::string> members{};   ///< What a container holds, such as "sm_90 cubin".
  std::vector<KernelReport> kernels{};  ///< The kernels. LTO-IR shows none until it is linked.

  friend bool operator==(const Inspection&, const Inspection&) = default;
};

/// Describes a cubin, PTX, LTO-IR or a container of them. It reads only the bytes, so it needs no compiler and no GPU.
/// Throws an `Error` if they are none of those; `name` is what the message calls them.
Inspection inspect(std::string_view code, std::string_view name = "the code");
/// Describes an artifact's code, and adds the parameter types that the compiler saw.
Inspection inspect(const Artifact& artifact);

}  // namespace preheat
