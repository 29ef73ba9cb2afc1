// The parsed and validated form of an `OperatorSpec`.
#pragma once

#include <optional>

#include <preheat/operator.hpp>

#include "cuda/toolchain/target.hpp"
#include "kernels/ops/size_expr.hpp"

namespace preheat::ops {

/// One parameter of an operator's signature.
struct DeclaredParameter {
  /// Inputs and outputs are tensors. An extra is an int32 scalar that is computed from the inputs' shapes.
  enum class Role : std::uint8_t { input, extra, output };

  std::string name;
  Role role = Role::input;
  std::optional<Dtype> dtype{};  ///< Empty if the dtype is T.
  bool has_shape = false;        ///< False if it has no brackets; such an input may have any shape.
  bool has_batch = false;        ///< Whether the shape starts with "...", which stands for any leading sizes.
  /// For a tensor, the sizes after any "...". For an extra, its value as the only element, or empty if it has none.
  std::vector<SizeExpr> sizes{};

  [[nodiscard]] bool is_pointer() const { return role != Role::extra; }
};

/// A spec with its texts parsed. It is built in two steps, because `preheat op check` is given only part of a spec. The
/// parameters are always in the order inputs, extras, outputs, so an input's index is also its parameter's index.
struct Declaration {
  /// Parses and checks the signature, the dtypes, the block, the alignment and the shared memory size.
  explicit Declaration(const OperatorSpec& spec);
  /// Checks what an `Operator` needs in addition: its name, each extra's value and each output's shape. It also parses
  /// the grid.
  void complete(const OperatorSpec& spec);

  /// What T stands for in each variant. If the signature has no T, there is one variant, with `Dtype::opaque`.
  std::vector<Dtype> dtypes;
  std::vector<DeclaredParameter> parameters;
  std::vector<std::string> inputs;   ///< The names of the input tensors.
  std::vector<std::string> outputs;  ///< The names of the output tensors.
  /// The first input whose shape starts with "...". Its leading sizes define "..." for every other tensor.
  std::optional<std::size_t> first_batched_input;
  std::vector<SizeExpr> grid;  ///< Exactly three expressions, once `complete` has run.
  SizeExpr shared_bytes;
  Dim3 block;
  int alignment;

 private:
  /// The constants, dimensions and extras that expressions may name.
  std::map<std::string, SizeExpr, std::less<>> names_;
};

/// Throws unless a block on `target` can have `bytes` of dynamic shared memory in addition to `static_bytes`.
void check_shared_memory(std::int64_t bytes, std::uint64_t static_bytes, const Target& target);

/// Parses a CUDA release as the driver reports it, so that "12.4" gives 12040. Throws if it is malformed or before
/// 12.0.
int parse_driver(std::string_view text);

}  // namespace preheat::ops
