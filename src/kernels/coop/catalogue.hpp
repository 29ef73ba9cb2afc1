// The table of the CUB primitives that a bundle can provide. Specs are validated against it, and the generated source,
// the header and `preheat coop --list` are written from it. To add a primitive, add an entry to catalogue.cpp and a
// class template to include/preheat/device/coop.
//
// Lists of names in this table are strings with spaces between the names; see `split_words` and `has_word`.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace preheat::coop {

class Spec;

/// The kind of a provider's argument, and the direction of its data. The Python module relies on this order.
enum class Role : std::uint8_t {
  items,    ///< A per-thread array that is read and written.
  input,    ///< A per-thread array that is only read.
  output,   ///< A per-thread array that is only written.
  source,   ///< A pointer to memory that is read.
  target,   ///< A pointer to memory that is written.
  value,    ///< A single value that is passed in.
  integer,  ///< An `int`, the same in all threads of the group.
  result,   ///< A single value that is returned.
};

/// Describes one argument of a primitive, in terms of the spec's options.
struct ArgumentRule {
  std::string_view name;
  Role role;
  /// The option that gives the argument's type ("type" or "values"), or else a fixed type such as "i32".
  std::string_view type = "type";
  /// The argument exists only if one of these words is an option that is set, or a prefix of the mode. Empty means that
  /// it always exists.
  std::string_view when{};
  /// The option that gives the length of an array.
  std::string_view count = "items";
};

/// The item types that a primitive accepts. Only `any` includes structs.
enum class AllowedTypes : std::uint8_t { any, numbers, integers };

/// One entry of the catalogue.
struct Primitive {
  std::string_view name;            ///< The name in a spec, such as "merge_sort".
  std::string_view implementation;  ///< The class template in include/preheat/device/coop.
  std::string_view summary;         ///< The description in the docs and in the generated header.
  bool for_warps = false;           ///< Whether it is offered for warps as well as for blocks.
  AllowedTypes types = AllowedTypes::any;
  /// Its options, apart from those that all primitives have and those that `choice` and `operators` imply.
  std::string_view options{};
  std::vector<ArgumentRule> arguments{};

  /// The option that selects among the two lists below: "algorithm", "mode" or none. The first of a list is the
  /// default.
  std::string_view choice{};
  std::string_view block_choices{};
  std::string_view warp_choices{};
  /// The middle of CUB's names for the algorithms, such as "SCAN" in `cub::BLOCK_SCAN_RAKING`.
  std::string_view cub_enum_infix{};

  std::string_view operators{};  ///< The built-in values of `op`. The first is the default.
  bool compares = false;         ///< Whether the operator returns `bool`, and not an item.

  /// Returns a lower bound on the scratch, so that a spec that cannot fit in shared memory is rejected without a
  /// compile. It must never exceed the true size. Null means 0.
  std::uint64_t (*min_scratch_bytes)(const Spec&) = nullptr;
};

/// Returns every primitive, in the order of the docs.
std::span<const Primitive> catalogue();
/// Returns the catalogue as the Markdown table that `preheat coop --list` prints and docs/providers.md holds.
std::string describe_catalogue();

/// Splits a list that has spaces between its words.
std::vector<std::string> split_words(std::string_view list);
/// Returns whether such a list contains `word`.
bool has_word(std::string_view list, std::string_view word);

}  // namespace preheat::coop
