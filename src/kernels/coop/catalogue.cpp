#include "kernels/coop/catalogue.hpp"

#include <algorithm>
#include <bit>

#include <fmt/core.h>

#include "kernels/coop/spec.hpp"
#include "util/strings.hpp"

namespace preheat::coop {
namespace {

/// Returns the size of the whole block's keys or of its values, whichever is larger. The two take turns in the scratch.
std::uint64_t tile_bytes(const Spec& spec) {
  return spec.block_threads() * spec.number("items") * std::max(spec.min_size_of("type"), spec.min_size_of("values"));
}

std::uint64_t tile_bytes_if_transposed(const Spec& spec) {
  return spec.value_of("algorithm").ends_with("transpose") ? tile_bytes(spec) : 0;
}

/// A merge sort rounds its number of threads up to a power of two.
std::uint64_t padded_tile_bytes(const Spec& spec) {
  return tile_bytes(spec) / spec.threads() * std::bit_ceil(spec.threads());
}

constexpr ArgumentRule items{"items", Role::items};
constexpr ArgumentRule keys{"keys", Role::items};
constexpr ArgumentRule values{"values", Role::items, "values", "values"};
constexpr ArgumentRule valid{"valid", Role::integer, "i32", "partial"};
constexpr ArgumentRule neighbour{"neighbour", Role::value, "type", "neighbour"};

constexpr std::string_view block_transfers =
    "direct striped vectorize transpose warp_transpose warp_transpose_timesliced";
constexpr std::string_view warp_transfers = "direct striped vectorize transpose";
constexpr std::string_view combiners = "sum min max product and or xor";

Primitive scan(std::string_view name, std::string_view implementation, std::string_view summary) {
  return {.name = name,
          .implementation = implementation,
          .summary = summary,
          .for_warps = true,
          .options = "initial aggregate",
          .arguments = {items,
                        {"initial", Role::value, "type", "initial"},
                        {"aggregate", Role::result, "type", "aggregate"}},
          .choice = "algorithm",
          .block_choices = "raking raking_memoize warp_scans",
          .cub_enum_infix = "SCAN",
          .operators = combiners};
}

/// Returns the primitives that exist for both blocks and warps.
std::vector<Primitive> group_primitives() {
  return {
      {.name = "load",
       .implementation = "Load",
       .summary = "Reads the group's tile. Items past `valid` become `fill`.",
       .for_warps = true,
       .options = "partial",
       .arguments =
           {{"source", Role::source}, {"items", Role::output}, valid, {"fill", Role::value, "type", "partial"}},
       .choice = "algorithm",
       .block_choices = block_transfers,
       .warp_choices = warp_transfers,
       .cub_enum_infix = "LOAD",
       .min_scratch_bytes = tile_bytes_if_transposed},
      {.name = "store",
       .implementation = "Store",
       .summary = "Writes the group's tile.",
       .for_warps = true,
       .options = "partial",
       .arguments = {{"target", Role::target}, {"items", Role::input}, valid},
       .choice = "algorithm",
       .block_choices = block_transfers,
       .warp_choices = warp_transfers,
       .cub_enum_infix = "STORE",
       .min_scratch_bytes = tile_bytes_if_transposed},
      {.name = "reduce",
       .implementation = "Reduce",
       .summary = "Combines one item or more. Only the group's first thread gets the total.",
       .for_warps = true,
       .options = "partial",
       .arguments = {{"items", Role::input}, valid, {"total", Role::result}},
       .choice = "algorithm",
       .block_choices = "warp_reductions raking raking_commutative_only",
       .cub_enum_infix = "REDUCE",
       .operators = combiners},
      scan("inclusive_scan", "InclusiveScan",
           "Combines each item with all before it. Every thread gets the aggregate, which leaves out `initial`."),
      scan("exclusive_scan", "ExclusiveScan",
           "The same without the item itself. It needs `initial`, unless it is a sum."),
      {.name = "exchange",
       .implementation = "Exchange",
       .summary = "Changes the arrangement. To scatter, `ranks` holds each place of the tile once.",
       .for_warps = true,
       .arguments = {items, {"ranks", Role::input, "i32", "scatter"}},
       .choice = "mode",
       .block_choices = "blocked_to_striped striped_to_blocked blocked_to_warp_striped warp_striped_to_blocked "
                        "scatter_to_blocked scatter_to_striped",
       .warp_choices = "blocked_to_striped striped_to_blocked scatter_to_striped",
       .min_scratch_bytes = tile_bytes},
      {.name = "merge_sort",
       .implementation = "MergeSort",
       .summary = "Sorts, keeping equal keys in their order.",
       .for_warps = true,
       .options = "values order partial",
       .arguments = {keys, values, valid},
       .operators = "less greater",
       .compares = true,
       .min_scratch_bytes = padded_tile_bytes},
  };
}

/// Returns the primitives that exist only for blocks.
std::vector<Primitive> block_primitives() {
  return {
      {.name = "radix_sort",
       .implementation = "RadixSort",
       .summary = "Sorts numbers by a range of their bits, keeping equal keys in their order.",
       .types = AllowedTypes::numbers,
       .options = "values order begin_bit end_bit",
       .arguments = {keys, values},
       .min_scratch_bytes = tile_bytes},
      {.name = "radix_rank",
       .implementation = "RadixRank",
       .summary = "Gives the place that such a sort would give each key, by up to 8 bits.",
       .types = AllowedTypes::numbers,
       .options = "order begin_bit end_bit",
       .arguments = {{"keys", Role::input}, {"ranks", Role::output, "i32"}},
       .min_scratch_bytes =
           [](const Spec& spec) { return spec.threads() * 2 << (spec.number("end_bit") - spec.number("begin_bit")); }},
      {.name = "top_k",
       .implementation = "TopK",
       .summary =
           "Brings the `k` largest or smallest to the front of the tile, in no stated order; of equal keys, the first.",
       .options = "values select partial",
       .arguments = {keys, values, {"k", Role::integer, "i32"}, valid},
       .operators = "less",
       .compares = true,
       .min_scratch_bytes = tile_bytes},
      {.name = "histogram",
       .implementation = "Histogram",
       .summary = "Counts integers, each of which must be from 0 to `bins` - 1. With `accumulate`, adds to the counts, "
                  "which only `atomic` does atomically.",
       .types = AllowedTypes::integers,
       .options = "bins accumulate",
       .arguments = {{"items", Role::input}, {"counts", Role::target, "u32"}},
       .choice = "algorithm",
       .block_choices = "atomic sort",
       .cub_enum_infix = "HISTO",
       .min_scratch_bytes =
           [](const Spec& spec) {
             return spec.value_of("algorithm") == "sort" ? std::max(tile_bytes(spec), 8 * spec.number("bins")) : 0;
           }},
      {.name = "run_length_decode",
       .implementation = "RunLengthDecode",
       .summary = "Gives the tile that starts at `offset` of the decoded runs, and their whole length. Empty runs may "
                  "only come last.",
       .options = "runs",
       .arguments = {{"values", Role::input, "type", "", "runs"},
                     {"lengths", Role::input, "u32", "", "runs"},
                     {"items", Role::output},
                     {"offset", Role::integer, "i32"},
                     {"total", Role::result, "u32"}},
       .min_scratch_bytes =
           [](const Spec& spec) { return spec.threads() * spec.number("runs") * (spec.min_size_of("type") + 4); }},
      {.name = "shuffle",
       .implementation = "Shuffle",
       .summary = "Moves the tile up or down by one item, or takes the items of the thread `distance` ahead. What has "
                  "no source stays.",
       .arguments = {items, {"distance", Role::integer, "i32", "offset rotate"}},
       .choice = "mode",
       .block_choices = "up down offset rotate",
       .min_scratch_bytes =
           [](const Spec& spec) {
             return spec.value_of("mode") == "up" || spec.value_of("mode") == "down" ? 0 : tile_bytes(spec);
           }},
      {.name = "adjacent_difference",
       .implementation = "AdjacentDifference",
       .summary = "Replaces each item by `op(item, the one beside it)`. The item at the tile's end stays, unless it "
                  "has a `neighbour`.",
       .options = "neighbour",
       .arguments = {items, neighbour},
       .choice = "mode",
       .block_choices = "left right",
       .operators = "difference"},
      {.name = "discontinuity",
       .implementation = "Discontinuity",
       .summary = "Flags with 1 the first or last item of each run, by `op(earlier, later)`. So too the tile's end, "
                  "unless it has a `neighbour`.",
       .options = "neighbour",
       .arguments = {{"items", Role::input}, {"flags", Role::output, "i32"}, neighbour},
       .choice = "mode",
       .block_choices = "heads tails",
       .operators = "not_equal",
       .compares = true},
  };
}

std::string describe_call(const Primitive& primitive) {
  std::vector<std::string> arguments;
  std::string result;
  for (const ArgumentRule& rule : primitive.arguments) {
    std::string text = rule.when.empty() ? std::string(rule.name) : fmt::format("[{}]", rule.name);
    if (rule.role == Role::result) {
      result = text + " = ";
    } else {
      arguments.push_back(std::move(text));
    }
  }
  return fmt::format("`{}{}({})`", result, primitive.name, join(arguments, ", "));
}

std::string describe_options(const Primitive& primitive) {
  std::vector<std::string> parts;
  for (const std::string& option : split_words(primitive.options)) parts.push_back("`" + option + "`");
  if (!primitive.choice.empty()) {
    std::vector<std::string> choices = split_words(primitive.block_choices);
    for (std::string& choice : choices) {
      if (primitive.for_warps && !has_word(primitive.warp_choices, choice)) choice += "†";
    }
    parts.push_back(fmt::format("`{}`: {}", primitive.choice, join(choices, ", ")));
  }
  if (!primitive.operators.empty()) parts.push_back("`op`: " + join(split_words(primitive.operators), ", "));
  return join(parts, "; ");
}

}  // namespace

std::span<const Primitive> catalogue() {
  static const auto* const all = [] {
    auto* primitives = new std::vector(group_primitives());
    std::ranges::move(block_primitives(), std::back_inserter(*primitives));
    return primitives;
  }();
  return *all;
}

std::string describe_catalogue() {
  std::string table = "| call | groups | does | options; † is for blocks only |\n| --- | --- | --- | --- |\n";
  for (const Primitive& primitive : catalogue()) {
    table += fmt::format("| {} | {} | {} | {} |\n", describe_call(primitive),
                         primitive.for_warps ? "block, warp" : "block", primitive.summary, describe_options(primitive));
  }
  return table;
}

std::vector<std::string> split_words(std::string_view list) {
  const std::vector<std::string_view> words = list.empty() ? std::vector<std::string_view>() : split(list, ' ');
  return {words.begin(), words.end()};
}

bool has_word(std::string_view list, std::string_view word) { return std::ranges::count(split_words(list), word) != 0; }

}  // namespace preheat::coop
