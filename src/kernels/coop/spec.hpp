// Parses and validates the spec of a provider, such as "block.merge_sort:type=f32,threads=128,items=4".
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <preheat/array.hpp>
#include <preheat/bundle.hpp>

#include "kernels/coop/catalogue.hpp"

namespace preheat::coop {

/// One argument of a provider: an `ArgumentRule` with the spec's options filled in.
struct Operand {
  std::string name;
  Role role;
  std::string type;     ///< The C++ type of the value, or of the array's elements.
  Dtype dtype;          ///< The same as a dtype, which is `opaque` for a struct.
  std::uint64_t count;  ///< The length, if it is an array.
  bool present;         ///< False if the spec's options leave this argument out.

  [[nodiscard]] bool is_array() const { return role == Role::items || role == Role::input || role == Role::output; }
};

/// A valid spec, with every default filled in and every value in its canonical spelling. The rules that CUB enforces
/// with static assertions, or not at all, are checked here, so that the user gets one sentence and not a template
/// backtrace.
class Spec {
 public:
  /// Parses a spec. Throws an error that quotes it and gives the reason if it cannot be built.
  explicit Spec(std::string_view text);

  /// Returns the canonical spelling, without the `name` option, so that equal providers have equal texts. Packs
  /// identify a provider by this text, so it must never change: a new option may appear in it only when the user sets
  /// it.
  [[nodiscard]] std::string text() const;
  /// Returns the group and the primitive, such as "block.merge_sort".
  [[nodiscard]] std::string qualified_name() const;
  /// Returns the `name` option, or an empty string if it is not set.
  [[nodiscard]] const std::string& given_name() const { return name_; }

  [[nodiscard]] const Primitive& primitive() const { return *primitive_; }
  [[nodiscard]] bool is_warp() const { return is_warp_; }
  /// Returns the number of threads in the group, which is the block or the logical warp.
  [[nodiscard]] std::uint64_t threads() const;
  /// Returns the shape of the block, or nothing for a warp's spec that does not state it.
  [[nodiscard]] std::optional<Dim3> block() const;
  /// Returns the number of threads in the block, which is taken as 32 if its shape is not stated.
  [[nodiscard]] std::uint64_t block_threads() const;
  /// Sets the block of a warp's spec that does not state one, and validates the spec again.
  void set_default_block(Dim3 block);

  [[nodiscard]] bool has(std::string_view option) const { return options_.contains(option); }
  /// Returns an option's value, or an empty string if it is not set.
  [[nodiscard]] std::string value_of(std::string_view option) const;
  /// Returns an option's value as a number, or 0 if it is not set.
  [[nodiscard]] std::uint64_t number(std::string_view option) const;
  /// Returns the dtype that the option "type" or "values" names, which is `opaque` for a struct. This function and the
  /// next two also accept a fixed type, such as "i32", in place of an option.
  [[nodiscard]] Dtype dtype(std::string_view option) const;
  /// Returns that type as C++ spells it.
  [[nodiscard]] std::string cxx_type(std::string_view option) const;
  /// Returns that type's size in bytes, or 1 for a struct, whose size only the compiler knows.
  [[nodiscard]] std::uint64_t min_size_of(std::string_view option) const;
  /// Returns whether `op` names a function or an object in the user's source, and not a built-in operator.
  [[nodiscard]] bool has_user_operator() const;

  /// Returns all of the primitive's arguments in order, including those that are not `present`.
  [[nodiscard]] std::vector<Operand> operands() const;

 private:
  [[nodiscard]] std::string_view choices() const {
    return is_warp_ ? primitive_->warp_choices : primitive_->block_choices;
  }
  [[nodiscard]] std::vector<std::string> known_options() const;
  void set(std::string_view option, std::optional<std::string_view> value);
  [[nodiscard]] std::string read_value(std::string_view option, std::string_view value) const;
  void fill_defaults();
  void check_types() const;
  void check_bits() const;
  void check_group() const;

  const Primitive* primitive_ = nullptr;
  bool is_warp_ = false;
  std::string name_;
  /// The options by name. A flag that is set has an empty value.
  std::map<std::string, std::string, std::less<>> options_;
};

/// Parses "shared" or "exclusive", and throws for anything else.
ScratchLayout parse_scratch_layout(std::string_view text);
/// Formats a block's shape as a spec spells it, such as "128" or "16x8".
std::string format_shape(Dim3 shape);

}  // namespace preheat::coop
