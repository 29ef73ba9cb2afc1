#include "kernels/coop/spec.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "cuda/types/dtypes.hpp"
#include "util/fail.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat::coop {
namespace {

constexpr std::uint64_t warp_size = 32;
/// CUB's radix rank counts keys in 16 bits, and so does our top-k.
constexpr std::uint64_t max_ranked_items = 65535;

/// Returns the integer or floating-point dtype, of 8 to 64 bits, that has this name or alias. Anything else, FP8
/// included, gives `opaque`.
Dtype find_number_type(std::string_view name) {
  const Dtype dtype = find_dtype_by_any_name(name).value_or(Dtype::opaque);
  return dtype >= Dtype::int8 && dtype <= Dtype::float64 ? dtype : Dtype::opaque;
}

std::string one_of(std::string_view option, std::string_view value, std::string_view list) {
  if (!has_word(list, value)) reject("{} is '{}'; expected one of {}", option, value, join(split_words(list), ", "));
  return std::string(value);
}

std::string read_count(std::string_view option, std::string_view value, std::uint64_t least) {
  constexpr std::uint64_t most = 1 << 20;
  const std::optional<std::uint64_t> number = parse_unsigned(value);
  if (!number || *number < least || *number > most)
    reject("{} is '{}'; expected a whole number from {} to {}", option, value, least, most);
  return std::to_string(*number);
}

Dim3 read_shape(std::string_view option, std::string_view value) {
  constexpr std::uint64_t most = 1024;
  constexpr std::uint64_t max_z = 64;
  std::vector<std::uint64_t> extents;
  for (const std::string_view part : split(value, 'x'))
    extents.push_back(std::min(parse_unsigned(part).value_or(0), most + 1));
  if (extents.size() > 3 || std::ranges::count(extents, 0) != 0)
    reject("{} is '{}'; expected one to three numbers, such as 128 or 16x8", option, value);
  extents.resize(3, 1);
  if (extents[0] * extents[1] * extents[2] > most || extents[2] > max_z)
    reject("{} is '{}', and a block has at most {} threads, and {} in its third dimension", option, value, most, max_z);
  return {extents[0], extents[1], extents[2]};
}

/// Checks that the value is a C++ name, possibly qualified as in "ns::Pair". It is pasted into the generated source.
std::string read_name(std::string_view option, std::string_view value) {
  for (std::string_view rest = value;; rest.remove_prefix(rest.find("::") + 2)) {
    if (!is_identifier(rest.substr(0, rest.find("::"))))
      reject("{} is '{}'; expected a name, such as an alias that your source declares", option, value);
    if (!contains(rest, "::")) return std::string(value);
  }
}

const Primitive& find_primitive(std::string_view title, bool is_warp) {
  const auto found = std::ranges::find(catalogue(), title.substr(title.find('.') + 1), &Primitive::name);
  if ((!is_warp && !title.starts_with("block.")) || found == catalogue().end()) {
    std::vector<std::string> names(catalogue().size());
    std::ranges::transform(catalogue(), names.begin(), [](const Primitive& each) { return std::string(each.name); });
    reject("expected 'block.' or 'warp.', and then one of {}", join(names, ", "));
  }
  if (is_warp && !found->for_warps) reject("{} is offered only for a block", found->name);
  return *found;
}

std::uint64_t volume_of(Dim3 shape) { return static_cast<std::uint64_t>(shape.x * shape.y * shape.z); }

}  // namespace

Spec::Spec(std::string_view text) try {
  const std::string_view title = trim(text.substr(0, text.find(':')));
  is_warp_ = title.starts_with("warp.");
  primitive_ = &find_primitive(title, is_warp_);
  std::vector<std::string_view> seen;
  for (const std::string_view part : split(contains(text, ":") ? text.substr(text.find(':') + 1) : "", ',')) {
    if (trim(part).empty()) continue;
    const std::string_view option = trim(part.substr(0, part.find('=')));
    if (std::ranges::count(seen, option) != 0) reject("{} is given twice", option);
    seen.push_back(option);
    set(option, contains(part, "=") ? std::optional(trim(part.substr(part.find('=') + 1))) : std::nullopt);
  }
  fill_defaults();
  check_types();
  check_bits();
  check_group();
} catch (const Error& error) {
  reject("{:.200}: {}", text, error.message());
}

std::vector<std::string> Spec::known_options() const {
  std::vector<std::string> known = split_words(is_warp_ ? "type threads block items name" : "type threads items name");
  std::ranges::move(split_words(primitive_->options), std::back_inserter(known));
  if (!choices().empty()) known.emplace_back(primitive_->choice);
  if (!primitive_->operators.empty()) known.insert(known.end(), {"op", "extern_op"});
  return known;
}

void Spec::set(std::string_view option, std::optional<std::string_view> given) {
  if (std::ranges::count(known_options(), option) == 0)
    reject("{} has no option '{}'; it has {}", qualified_name(), option, join(known_options(), ", "));
  if (has_word("partial initial aggregate neighbour accumulate", option)) {
    if (has_word("1 true", one_of(option, given.value_or("1"), "0 1 false true"))) options_.emplace(option, "");
    return;
  }
  if (!given || given->empty()) reject("{0} needs a value, as in {0}=VALUE", option);
  (option == "name" ? name_ : options_[std::string(option)]) = read_value(option, *given);
}

std::string Spec::read_value(std::string_view option, std::string_view value) const {
  if (has_word("type values", option)) {
    if (const Dtype type = find_number_type(value); type != Dtype::opaque) return std::string(short_name(type));
    if (has_word("bool char long signed void", value))
      reject("{} is '{}'; expected a type of a stated size, such as u8 or i64", option, value);
  }
  if (has_word("name extern_op", option) && !is_identifier(value))
    reject("{} is '{}'; expected an identifier", option, value);
  if (has_word("type values op name extern_op", option)) return read_name(option, value);
  if (has_word("threads block", option)) return format_shape(read_shape(option, value));
  if (option == "order") return one_of(option, value, "ascending descending");
  if (option == "select") return one_of(option, value, "largest smallest");
  if (option == primitive_->choice) return one_of(option, value, choices());
  return read_count(option, value, option == "begin_bit" ? 0 : 1);
}

void Spec::fill_defaults() {
  const std::vector<std::string> known = known_options();
  const auto fill = [&](std::string_view option, std::string_view value) {
    if (std::ranges::count(known, option) != 0) options_.try_emplace(std::string(option), value);
  };
  const auto first = [](std::string_view list) { return list.substr(0, list.find(' ')); };
  if (is_warp_) fill("threads", std::to_string(warp_size));
  for (const auto& [option, example] : {std::pair{"type", "f32"}, {"threads", "128"}, {"bins", "256"}}) {
    if (std::ranges::count(known, option) != 0 && !has(option))
      reject("it needs {0}, such as {0}={1}", option, example);
  }
  if (has("op") && has("extern_op")) reject("give op or extern_op, not both");
  if (!has("extern_op")) fill("op", first(primitive_->operators));
  fill(primitive_->choice, first(choices()));
  fill("items", "1");
  fill("runs", "1");
  fill("order", "ascending");
  fill("select", "largest");
  fill("begin_bit", "0");
  const std::uint64_t bits = 8 * min_size_of("type");
  fill("end_bit", std::to_string(primitive_->name == "radix_rank" ? std::min(bits, number("begin_bit") + 4) : bits));
}

void Spec::check_types() const {
  const Dtype type = dtype("type");
  const bool is_integer = numpy_kind_of(type) == 'i' || numpy_kind_of(type) == 'u';
  if (primitive_->types == AllowedTypes::numbers && type == Dtype::opaque)
    reject("{} needs numbers, and {} is a struct or unknown; merge_sort takes any type", qualified_name(),
           value_of("type"));
  if (primitive_->types == AllowedTypes::integers && !is_integer)
    reject("{} needs integers, not {}", qualified_name(), value_of("type"));
  if (has_word("and or xor", value_of("op")) && !is_integer && type != Dtype::opaque)
    reject("op={} needs integers, not {}", value_of("op"), value_of("type"));
  if (primitive_->name == "exclusive_scan" && !has("initial") && value_of("op") != "sum")
    reject("an exclusive scan other than a sum has no value for its first item; add the option initial");
}

void Spec::check_bits() const {
  const std::uint64_t tile = threads() * number("items");
  if ((has("end_bit") || has("select") || value_of("algorithm") == "sort") && tile > max_ranked_items)
    reject("its tile has {} items, and its scratch counts at most {}", tile, max_ranked_items);
  if (!has("end_bit")) return;
  if (number("begin_bit") >= number("end_bit") || number("end_bit") > 8 * min_size_of("type")) {
    reject("the bits from {} up to {} are not a range within the {} bits of {}", number("begin_bit"), number("end_bit"),
           8 * min_size_of("type"), value_of("type"));
  }
  if (primitive_->name == "radix_rank" && number("end_bit") - number("begin_bit") > 8)
    reject("radix_rank takes at most 8 bits; narrow the range, or use radix_sort");
}

void Spec::check_group() const {
  if (!is_warp_) {
    const std::string choice = value_of(primitive_->choice);
    if (threads() % warp_size != 0 && (contains(choice, "warp_transpose") || contains(choice, "warp_striped")))
      reject("{} needs whole warps, and {} threads are not a multiple of {}", choice, threads(), warp_size);
    return;
  }
  if (threads() > warp_size || contains(value_of("threads"), "x")) {
    reject("a logical warp has from 1 to {} threads, not {}; the shape of its block goes in the option block",
           warp_size, value_of("threads"));
  }
  const bool is_power_of_two = std::has_single_bit(threads());
  if (!is_power_of_two && primitive_->name != "reduce" && !primitive_->name.ends_with("_scan"))
    reject("{} needs a logical warp whose size is a power of two, not {}", qualified_name(), threads());
  if (const std::uint64_t pitch = is_power_of_two ? threads() : warp_size; block() && block_threads() % pitch != 0)
    reject("a block of {} threads is not a whole number of warps of {}", block_threads(), pitch);
}

void Spec::set_default_block(Dim3 block) {
  if (!is_warp_ || has("block")) return;
  options_["block"] = format_shape(block);
  *this = Spec(text() + (name_.empty() ? "" : ",name=" + name_));
}

std::string Spec::qualified_name() const { return fmt::format("{}.{}", is_warp_ ? "warp" : "block", primitive_->name); }

std::string Spec::text() const {
  std::vector<std::string> parts;
  parts.reserve(options_.size());
  for (const auto& [option, value] : options_) parts.push_back(value.empty() ? option : option + "=" + value);
  return qualified_name() + ":" + join(parts, ",");
}

std::uint64_t Spec::threads() const { return volume_of(read_shape("threads", value_of("threads"))); }

std::optional<Dim3> Spec::block() const {
  const std::string_view option = is_warp_ ? "block" : "threads";
  return has(option) ? std::optional(read_shape(option, value_of(option))) : std::nullopt;
}

std::uint64_t Spec::block_threads() const { return volume_of(block().value_or(warp_size)); }

std::string Spec::value_of(std::string_view option) const {
  const auto found = options_.find(option);
  return found == options_.end() ? "" : found->second;
}

std::uint64_t Spec::number(std::string_view option) const { return parse_unsigned(value_of(option)).value_or(0); }

Dtype Spec::dtype(std::string_view option) const { return find_number_type(has(option) ? value_of(option) : option); }

std::string Spec::cxx_type(std::string_view option) const {
  return dtype(option) != Dtype::opaque ? std::string(cuda_type(dtype(option))) : "::" + value_of(option);
}

std::uint64_t Spec::min_size_of(std::string_view option) const { return std::max(size_of(dtype(option)), 1U); }

bool Spec::has_user_operator() const { return has("op") && !has_word(primitive_->operators, value_of("op")); }

std::vector<Operand> Spec::operands() const {
  std::vector<Operand> all;
  for (const ArgumentRule& rule : primitive_->arguments) {
    const auto is_enabled_by = [&](const std::string& cause) {
      return has(cause) || value_of("mode").starts_with(cause);
    };
    all.push_back({std::string(rule.name), rule.role, cxx_type(rule.type), dtype(rule.type), number(rule.count),
                   rule.when.empty() || std::ranges::any_of(split_words(rule.when), is_enabled_by)});
  }
  return all;
}

ScratchLayout parse_scratch_layout(std::string_view text) {
  return one_of("scratch", text, "shared exclusive") == "shared" ? ScratchLayout::shared : ScratchLayout::exclusive;
}

std::string format_shape(Dim3 shape) {
  if (shape.z != 1) return fmt::format("{}x{}x{}", shape.x, shape.y, shape.z);
  return shape.y != 1 ? fmt::format("{}x{}", shape.x, shape.y) : std::to_string(shape.x);
}

}  // namespace preheat::coop
