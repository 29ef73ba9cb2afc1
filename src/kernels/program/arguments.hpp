#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <preheat/argument.hpp>

#include "cuda/driver/arrays.hpp"
#include "kernels/program/numbers.hpp"

namespace preheat {

/// Checks launch arguments against one kernel's parameters.
class Signature {
 public:
  Signature(std::string kernel, std::span<const Parameter> parameters);

  void check_count(std::size_t count) const;
  /// Sets each of `values` to where the driver finds that argument: the caller's own value, or the same place in
  /// `converted` if it had to change type. Both have room for every argument. Returns the one device that the arrays
  /// are on, which must be `device` if that is given.
  std::optional<int> bind(std::span<const Argument> arguments, void** values, std::uint64_t* converted,
                          std::optional<int> device = {}) const;

  /// Such as "argument 2 (x) of saxpy".
  [[nodiscard]] std::string describe_place(std::size_t index) const;
  [[noreturn]] void refuse(std::size_t index, std::string_view given) const;

 private:
  struct Slot {
    Parameter parameter;
    /// If it is, or points to, one of CUDA's own number or vector types: that name. Those are told apart by name, since
    /// many share a size. Other structs go by size, as a host's copy of one often has another name.
    std::string builtin;
    ArrayRule arrays;
    std::optional<NumberFormat> format;
  };

  [[nodiscard]] static bool fits_as_is(const Slot& slot, const Argument& argument);
  [[nodiscard]] std::uint64_t convert(std::size_t index, const Argument& argument) const;

  std::string kernel_;
  std::vector<Slot> slots_;
};

}  // namespace preheat
