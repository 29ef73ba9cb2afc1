// An operator's spec, read and checked.
#pragma once

#include <optional>

#include <preheat/operator.hpp>

#include "cuda/toolchain/target.hpp"
#include "kernels/ops/formula.hpp"

namespace preheat::ops {

struct Declared {
  enum class Role : std::uint8_t { input, extra, output };

  std::string name;
  Role role = Role::input;
  std::optional<Dtype> dtype{};  ///< Empty for T.
  bool has_shape = false;
  bool has_batch = false;        ///< Its shape starts with "...".
  std::vector<Formula> sizes{};  ///< The rest of that; or an extra's value, if it has one.

  [[nodiscard]] bool is_pointer() const { return role != Role::extra; }
};

struct Declaration {
  /// Makes the checks of the signature, the block and the shared memory, which is all that `op check` is told of.
  explicit Declaration(const OperatorSpec& spec);
  /// The rest, for a spec that is to become an operator. It reads the grid.
  void complete(const OperatorSpec& spec);

  /// What T stands for in each variant; `opaque` if there is no T.
  std::vector<Dtype> dtypes;
  std::vector<Declared> parameters;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::optional<std::size_t> batch_owner;  ///< The first input whose shape starts with "...".
  std::vector<Formula> grid;
  Formula shared_bytes;
  Dim3 block;
  int alignment;

 private:
  std::map<std::string, Formula, std::less<>> names_;  ///< Of constants, dimensions and extras.
};

/// Throws unless a block on this target can have that much, beside `fixed`.
void check_shared(std::int64_t bytes, std::uint64_t fixed, const Target& target);

/// "12.4" as 12040.
int parse_driver(std::string_view text);

}  // namespace preheat::ops
