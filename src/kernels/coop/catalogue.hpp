// Each primitive, described once. Specs are checked against this, and sources, headers and docs are written from it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace preheat::coop {

class Spec;

/// What an argument is, and which way its data goes.
enum class Role : std::uint8_t {
  items,    ///< A thread's array, read and written.
  input,    ///< A thread's array, only read.
  output,   ///< A thread's array, only written.
  source,   ///< A pointer to memory that is read.
  target,   ///< A pointer to memory that is written.
  value,    ///< One value.
  integer,  ///< An `int`, the same in all threads of the group.
  result,   ///< One value that is returned.
};

struct ArgumentRule {
  std::string_view name;
  Role role;
  std::string_view type = "type";    ///< The option that names its type, or else the type.
  std::string_view when{};           ///< The option that brings it, or a part of the modes that do. Empty means always.
  std::string_view count = "items";  ///< The option that says how long an array is.
};

enum class Types : std::uint8_t { any, numbers, integers };

struct Primitive {
  std::string_view name;
  std::string_view implementation;  ///< A class template of include/preheat/device/coop.
  std::string_view summary;
  bool for_warps = false;
  Types types = Types::any;
  std::string_view options{};  ///< With spaces between, as in all these lists. Those that all have are left out.
  std::vector<ArgumentRule> arguments{};

  std::string_view choice{};  ///< "algorithm" or "mode". The first of each list is the default.
  std::string_view block_choices{};
  std::string_view warp_choices{};
  std::string_view cub_stem{};  ///< As in cub::BLOCK_STEM_ALGORITHM.

  std::string_view operators{};  ///< Those built in; the first is the default.
  bool compares = false;         ///< Its operator gives a `bool`.

  /// No more than the compiler will find, for refusing a spec before that.
  std::uint64_t (*least_scratch)(const Spec&) = nullptr;
};

std::span<const Primitive> catalogue();
/// As a Markdown table.
std::string describe_catalogue();

std::vector<std::string> words_of(std::string_view list);
bool is_in(std::string_view list, std::string_view word);

}  // namespace preheat::coop
