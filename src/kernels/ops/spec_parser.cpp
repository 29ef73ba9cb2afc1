#include "kernels/ops/spec_parser.hpp"

#include <algorithm>
#include <array>

#include "cuda/types/dtypes.hpp"
#include "util/config.hpp"
#include "util/fail.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat::ops {
namespace {

using Kind = SizeExpr::Kind;
using Role = DeclaredParameter::Role;

}  // namespace

SpecParser::SpecParser(std::string_view text, std::string_view what, std::vector<DeclaredParameter>& parameters,
                       Names& names)
    : Scanner(text, what), parameters_(parameters), names_(names) {}

void SpecParser::signature() {
  parameter(false);
  while (!rest().empty()) {
    const bool arrow = accept("->");
    if (!arrow) expect(",");
    parameter(arrow);
  }
}

std::vector<SizeExpr> SpecParser::list() {
  std::vector<SizeExpr> expressions;
  do {
    expressions.push_back(sum());
  } while (accept(","));
  if (!rest().empty()) stop(next(), "expected +, -, *, // or the end");
  return expressions;
}

void SpecParser::parameter(bool follows_arrow) {
  const std::size_t start = next();
  DeclaredParameter declared{std::string(word())};
  if (declared.name.empty()) stop(start, "expected a parameter's name");
  if (std::ranges::count(parameters_, declared.name, &DeclaredParameter::name) != 0)
    stop(start, fmt::format("two parameters are named '{}'", declared.name));
  if (parameters_.size() == limits::operator_parameters)
    stop(start, fmt::format("an operator has at most {} parameters", limits::operator_parameters));
  expect(":");
  const Role last = parameters_.empty() ? Role::input : parameters_.back().role;
  if (accept("*")) {
    // In a signature with no arrow and no extras, the last tensor is the output.
    const bool is_last = !parameters_.empty() && !contains(rest(), ":");
    declared.role = follows_arrow || last != Role::input || is_last ? Role::output : Role::input;
    tensor(declared);
  } else if (last == Role::output || follows_arrow) {
    stop(start,
         fmt::format("'{}' is a scalar among the outputs; the order is inputs, int32 extras, outputs", declared.name));
  } else {
    extra(declared);
  }
  parameters_.push_back(std::move(declared));
}

void SpecParser::tensor(DeclaredParameter& declared) {
  const std::size_t start = next();
  if (const std::string_view type = word(); type != "T") {
    declared.dtype = find_dtype_by_any_name(type);
    if (!declared.dtype)
      stop(start, fmt::format("the dtype of '{}' is '{}'; expected T or one such as f32", declared.name, type));
  }
  if (accept("[")) shape(declared);
}

void SpecParser::extra(DeclaredParameter& declared) {
  declared.role = Role::extra;
  declared.dtype = Dtype::int32;
  const std::size_t start = next();
  if (const std::string_view type = word(); find_dtype_by_any_name(type) != Dtype::int32)
    stop(start, fmt::format("'{}' is '{}'; a scalar must be i32, and a pointer starts with *", declared.name, type));
  // An extra may share its name with a dimension or a constant, and then takes that value. Giving it a different one
  // would make the name ambiguous.
  const auto existing = names_.find(declared.name);
  if (accept("=")) {
    const std::size_t place = next();
    declared.sizes.push_back(sum());
    const SizeExpr& value = declared.sizes[0];
    const auto parts = [](const SizeExpr& expr) { return std::tuple(expr.kind, expr.value, expr.parameter); };
    if (existing != names_.end() && (parts(value) != parts(existing->second) || !value.operands.empty()))
      stop(place, fmt::format("'{}' stands for another size already; give this extra its own name", declared.name));
    names_.try_emplace(declared.name, value);
  } else if (existing != names_.end()) {
    declared.sizes.push_back(existing->second);
  }
}

void SpecParser::shape(DeclaredParameter& declared) {
  declared.has_shape = true;
  declared.has_batch = accept("...");
  const std::size_t start = next();
  for (bool is_first = !declared.has_batch; !accept("]"); is_first = false) {
    if (!is_first && !accept(",")) stop(next(), "expected ',' or ']'");
    declared.sizes.push_back(declared.role == Role::input ? input_size(declared) : sum());
  }
  if (declared.sizes.size() > limits::operator_rank)
    stop(start, fmt::format("a tensor has at most {} dimensions", limits::operator_rank));
  // After "..." the rank is not known until the call, so this tensor's axes are changed to count from the end.
  const auto rebase = [&](SizeExpr& expr) {
    if (expr.kind == Kind::dimension && expr.parameter == parameters_.size()) expr.value -= std::ssize(declared.sizes);
  };
  if (!declared.has_batch) return;
  std::ranges::for_each(declared.sizes, rebase);
  for (auto& named : names_) rebase(named.second);
}

SizeExpr SpecParser::input_size(const DeclaredParameter& declared) {
  const std::string name(leading_identifier(rest()));
  if (!name.empty())
    names_.try_emplace(name, SizeExpr{Kind::dimension, std::ssize(declared.sizes), parameters_.size()});
  const std::size_t start = next();
  SizeExpr size = atom();
  if (size.kind > Kind::dimension) stop(start, "an input's size must be a name or a number");
  return size;
}

SizeExpr SpecParser::sum() {
  SizeExpr expr = product();
  for (std::size_t place = next(); !rest().starts_with("->"); place = next()) {
    const bool adds = accept("+");
    if (!adds && !accept("-")) break;
    expr = make_binary(adds ? Kind::add : Kind::subtract, std::move(expr), product(), place);
  }
  return expr;
}

SizeExpr SpecParser::product() {
  SizeExpr expr = atom();
  for (std::size_t place = next();; place = next()) {
    const bool divides = accept("//");
    if (!divides && !accept("*")) return expr;
    expr = make_binary(divides ? Kind::floor_divide : Kind::multiply, std::move(expr), atom(), place);
  }
}

SizeExpr SpecParser::atom() {
  const std::size_t start = next();
  count_terms({}, start);
  if (accept("(")) {
    SizeExpr inner = sum();
    expect(")");
    return inner;
  }
  const std::string_view name = word();
  if (name.empty()) {
    const std::string_view digits = rest().substr(0, rest().find_first_not_of("0123456789"));
    const std::optional<std::uint64_t> number = parse_unsigned(digits);
    if (!number || *number > INT64_MAX) stop(start, "expected a name, a whole number or '('");
    go_to(start + digits.size());
    return {Kind::number, static_cast<std::int64_t>(*number)};
  }
  if (accept("(")) return call(name, start);
  const auto found = names_.find(name);
  if (found == names_.end())
    stop(start,
         fmt::format("'{}' is unknown; expected a dimension of an input, an earlier extra or an integer constant",
                     name));
  for (const SizeExpr& operand : found->second.operands) count_terms(operand, start);
  return found->second;
}

SizeExpr SpecParser::call(std::string_view function, std::size_t start) {
  SizeExpr result;
  if (function == "numel" || function == "sizeof") {
    const std::size_t place = next();
    const std::string_view name = word();
    const auto tensor = std::ranges::find_if(parameters_, [&](const DeclaredParameter& declared) {
      return declared.name == name || (name == "T" && function == "sizeof" && !declared.dtype);
    });
    const bool counts = function == "numel";
    if (tensor == parameters_.end() || (counts && tensor->role != Role::input))
      stop(place, counts ? "expected the name of an input" : "expected the name of a parameter");
    result = {counts ? Kind::elements : Kind::item_size, 0, static_cast<std::size_t>(tensor - parameters_.begin())};
  } else {
    constexpr std::array kinds{Kind::ceil_divide, Kind::min, Kind::max};
    const auto* kind = std::ranges::find(kinds, function, symbol_of);
    if (kind == kinds.end())
      stop(start, fmt::format("there is no function '{}'; there are cdiv, min, max, numel and sizeof", function));
    SizeExpr first = sum();
    expect(",");
    result = make_binary(*kind, std::move(first), sum(), start);
  }
  expect(")");
  return result;
}

SizeExpr SpecParser::make_binary(Kind kind, SizeExpr x, SizeExpr y, std::size_t place) {
  if (y.kind == Kind::number) {
    // Calculate even if `x` is not a constant, so that a bad divisor is reported now and not at a launch.
    const std::int64_t value =
        at(place, [&] { return calculate(kind, x.kind == Kind::number ? x.value : 0, y.value); });
    if (x.kind == Kind::number) return {Kind::number, value};
  }
  SizeExpr joined{kind};
  joined.operands.push_back(std::move(x));
  joined.operands.push_back(std::move(y));
  return joined;
}

void SpecParser::count_terms(const SizeExpr& expr, std::size_t place) {
  if (++terms_ > limits::operator_terms)
    stop(place, fmt::format("it has more than {} terms, with each extra written out", limits::operator_terms));
  for (const SizeExpr& operand : expr.operands) count_terms(operand, place);
}

}  // namespace preheat::ops
