#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <preheat/array.hpp>
#include <preheat/bundle.hpp>

#include "kernels/coop/catalogue.hpp"

namespace preheat::coop {

/// An argument of one provider.
struct Operand {
  std::string name;
  Role role;
  std::string type;     ///< As C++ spells it.
  Dtype dtype;          ///< `opaque` for a struct.
  std::uint64_t count;  ///< Of an array.
  bool present;

  [[nodiscard]] bool is_array() const { return role == Role::items || role == Role::input || role == Role::output; }
};

/// "block.merge_sort:type=f32,threads=128,items=4", checked, with its defaults filled in.
class Spec {
 public:
  /// Throws, in plain words, unless it can be built.
  explicit Spec(std::string_view text);

  /// Packs know a provider by this, so it cannot change; a new option may appear in it only when it is set. Equal
  /// providers have equal texts, whatever their names.
  [[nodiscard]] std::string text() const;
  /// Such as "block.merge_sort".
  [[nodiscard]] std::string title() const;
  [[nodiscard]] const std::string& given_name() const { return name_; }

  [[nodiscard]] const Primitive& primitive() const { return *primitive_; }
  [[nodiscard]] bool is_warp() const { return is_warp_; }
  /// Of its group.
  [[nodiscard]] std::uint64_t threads() const;
  /// A warp's spec may leave it open.
  [[nodiscard]] std::optional<Dim3> block() const;
  [[nodiscard]] std::uint64_t block_threads() const;
  /// Gives a warp's spec its block.
  void place_in(Dim3 block);

  [[nodiscard]] bool has(std::string_view option) const { return options_.contains(option); }
  /// Empty if it is not set.
  [[nodiscard]] std::string word(std::string_view option) const;
  [[nodiscard]] std::uint64_t number(std::string_view option) const;
  /// Of "type" or "values": `opaque` for a struct.
  [[nodiscard]] Dtype dtype(std::string_view option) const;
  [[nodiscard]] std::string cxx_type(std::string_view option) const;
  /// In bytes; only the compiler knows a struct's.
  [[nodiscard]] std::uint64_t least_size(std::string_view option) const;
  /// Whether `op` is one of the user's source.
  [[nodiscard]] bool has_own_operator() const;

  /// All of the primitive's, those that are not `present` too.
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
  std::map<std::string, std::string, std::less<>> options_;  ///< A flag's value is empty.
};

ScratchLayout parse_scratch_layout(std::string_view text);
/// Such as "128" or "16x8".
std::string format_shape(Dim3 shape);

}  // namespace preheat::coop
