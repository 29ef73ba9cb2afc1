#include "kernels/coop/render.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "compile/worker/protocol.hpp"
#include "cuda/binary/ptx.hpp"
#include "cuda/types/dtypes.hpp"
#include "util/strings.hpp"

namespace preheat::coop {
namespace {

std::string upper_case(std::string text) {
  for (char& c : text) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return text;
}

std::string_view number_kind(Dtype dtype) {
  if (dtype == Dtype::opaque) return "no";
  if (numpy_kind_of(dtype) == 'u') return "unsigned_integer";
  return numpy_kind_of(dtype) == 'i' ? "signed_integer" : "floating_point";
}

std::string operator_result(const Spec& spec) { return spec.primitive().compares ? "bool" : spec.cxx_type("type"); }

std::string render_operator(const Spec& spec) {
  if (spec.has_own_operator() || spec.has("extern_op")) {
    return fmt::format(
        "struct Op {{ __device__ {} operator()(const T& a, const T& b) const {{ return ::{}(a, b); }} }};",
        operator_result(spec), spec.word("op") + spec.word("extern_op"));
  }
  // A top-k of numbers goes by their digits.
  const bool none = !spec.has("op") || (spec.has("select") && spec.dtype("type") != Dtype::opaque);
  return fmt::format("using Op = {};", none ? "None" : "op_" + spec.word("op") + "<T>");
}

/// The members of the struct that a primitive's template takes.
std::vector<std::string> render_members(const Spec& spec) {
  const Dim3 block = spec.block().value_or(1);
  std::vector<std::string> members{
      fmt::format("using T = {};", spec.cxx_type("type")),
      fmt::format("using V = {};", spec.has("values") ? spec.cxx_type("values") : "None"),
      fmt::format("using Group = {}{}, {}, {}>;", spec.is_warp() ? fmt::format("Warp<{}, ", spec.threads()) : "Block<",
                  block.x, block.y, block.z),
      render_operator(spec)};
  const auto constant = [&](std::string_view name, const auto& value) {
    members.push_back(fmt::format("static constexpr auto {} = {};", name, value));
  };
  constant("number", fmt::format("Number::{}", number_kind(spec.dtype("type"))));
  constant("descending", spec.word("order") == "descending" || spec.word("select") == "largest");
  constant("vectorize", spec.word("algorithm") == "vectorize" && spec.dtype("type") != Dtype::opaque);
  constant("accumulate", spec.has("accumulate"));
  for (const char* option : {"items", "runs", "bins", "begin_bit", "end_bit"}) {
    if (spec.has(option)) constant(option, spec.number(option));
  }
  if (spec.has("mode")) constant("mode", "Mode::" + spec.word("mode"));
  if (spec.has("algorithm")) {
    constant("algorithm", fmt::format("cub::{}_{}_{}", spec.is_warp() ? "WARP" : "BLOCK", spec.primitive().cub_stem,
                                      upper_case(spec.word("algorithm"))));
  }
  return members;
}

/// From a parameter of the C function to what the primitive's `run` takes.
std::string render_cast(const Operand& operand) {
  if (!operand.present) return "preheat_coop::None{}";
  switch (operand.role) {
    case Role::items:
    case Role::output:
      return fmt::format("*static_cast<{} (*)[{}]>({})", operand.type, operand.count, operand.name);
    case Role::input:
      return fmt::format("*static_cast<preheat_coop::Items<{}, {}>*>({})", operand.type, operand.count, operand.name);
    case Role::source:
    case Role::target:
      return fmt::format("static_cast<{}*>({})", operand.type, operand.name);
    case Role::value:
    case Role::result:
      return fmt::format("*static_cast<{}*>({})", operand.type, operand.name);
    case Role::integer:
      break;
  }
  return operand.name;
}

// The trap stops a block of another shape, whoever launches it. Its comment reaches the PTX, where a launch of ours
// finds it in time to say what is wrong.
constexpr std::string_view provider_text = R"({declaration}
// {spec}
namespace preheat_coop {{
struct {symbol} {{
  {members}
}};
}}
enum : unsigned long long {{
  {symbol}{bytes} = preheat_coop::scratch_bytes<preheat_coop::{primitive}, preheat_coop::{symbol}>(),
  {symbol}{align} = alignof(preheat_coop::{primitive}<preheat_coop::{symbol}>::Storage)
}};
extern "C" __device__ {prototype} {{
  if (blockDim.x != {x} || blockDim.y != {y} || blockDim.z != {z}) {{
    asm volatile("trap; {marker}{x} {y} {z}");
    __builtin_unreachable();
  }}
  preheat_coop::provide<preheat_coop::{primitive}, preheat_coop::{symbol}>(scratch, {arguments});
}}
)";

std::string render_provider(const Spec& spec, const std::string& symbol) {
  using fmt::arg;
  const std::vector<Operand> operands = spec.operands();
  std::vector<std::string> arguments(operands.size());
  std::ranges::transform(operands, arguments.begin(), render_cast);
  const Dim3 block = spec.block().value_or(1);
  const std::string declaration = spec.has("extern_op")
                                      ? fmt::format("extern \"C\" __device__ {0} {1}({2}, {2});", operator_result(spec),
                                                    spec.word("extern_op"), spec.cxx_type("type"))
                                      : "";
  return fmt::format(provider_text, arg("declaration", declaration), arg("spec", spec.text()), arg("symbol", symbol),
                     arg("members", join(render_members(spec), "\n  ")),
                     arg("primitive", spec.primitive().implementation), arg("bytes", bytes_suffix),
                     arg("align", align_suffix), arg("prototype", render_prototype(spec, symbol)), arg("x", block.x),
                     arg("y", block.y), arg("z", block.z), arg("marker", block_marker),
                     arg("arguments", join(arguments, ", ")));
}

std::string render_parameter(const Operand& operand) {
  const char* constness = operand.role == Role::input || operand.role == Role::source ? "const " : "";
  if (operand.is_array()) return fmt::format("{}{} (&{})[{}]", constness, operand.type, operand.name, operand.count);
  if (operand.role == Role::integer) return "Int " + operand.name;
  if (operand.role == Role::value) return fmt::format("const {}& {}", operand.type, operand.name);
  return fmt::format("{}{}* {}", constness, operand.type, operand.name);
}

// A result's type is a template's parameter, so that `__half` need only be complete where it is used.
std::string render_wrapper(const Provider& provider) {
  const Spec spec(provider.spec);
  std::vector<std::string> parameters;
  std::vector<std::string> arguments;
  std::string result;
  for (const Operand& operand : spec.operands()) {
    if (!operand.present) continue;
    if (operand.role == Role::result) {
      result = operand.type;
      arguments.emplace_back("&result");
      continue;
    }
    parameters.push_back(render_parameter(operand));
    arguments.push_back(operand.role == Role::integer
                            ? operand.name + ".value"
                            : fmt::format("(void*){}{}", operand.role == Role::value ? "&" : "", operand.name));
  }
  const std::string call =
      fmt::format("::{}({}, scratch.bytes + {});", provider.symbol, join(arguments, ", "), provider.scratch_offset);
  return fmt::format("/// {}\n/// {}\n{}__device__ __forceinline__ {} {}({}, Scratch& scratch) {{\n  {}\n}}\n",
                     provider.spec, spec.primitive().summary,
                     result.empty() ? "" : "template <class Result = " + result + ">\n",
                     result.empty() ? "void" : "Result", provider.name, join(parameters, ", "),
                     result.empty() ? call : fmt::format("Result result;\n  {}\n  return result;", call));
}

}  // namespace

std::string render_prototype(const Spec& spec, std::string_view symbol) {
  std::string parameters;
  for (const Operand& operand : spec.operands()) {
    if (operand.present)
      parameters += fmt::format("{} {}, ", operand.role == Role::integer ? "int" : "void*", operand.name);
  }
  return fmt::format("void {}({}void* scratch)", symbol, parameters);
}

// The namespace ends the preamble, so that the user's own includes and macros stay out of CUB and of the one PCH.
std::string render_source(const std::map<std::string, Spec>& specs, std::string_view own,
                          const std::map<std::string, std::string>& macros) {
  std::string source = fmt::format("#include <{}coop/providers.cuh>\nnamespace preheat_coop {{}}\n", virtual_root);
  for (const auto& [name, value] : macros) source += fmt::format("#define {} {}\n", name, value);
  source += fmt::format("#line 1\n{}\n\n", own);
  for (const auto& macro : macros) source += fmt::format("#undef {}\n", macro.first.substr(0, macro.first.find('(')));
  source += "#line 1 \"providers\"\n";
  for (const auto& [symbol, spec] : specs) source += render_provider(spec, symbol);
  return source;
}

std::string render_header(const Bundle& bundle, std::string_view name) {
  std::set<std::string> declarations;
  std::string wrappers;
  for (const Provider& provider : bundle.providers()) {
    declarations.insert(
        fmt::format("extern \"C\" __device__ {};\n", render_prototype(Spec(provider.spec), provider.symbol)));
    wrappers += "\n" + render_wrapper(provider);
  }
  for (const auto& [expression, fact] : bundle.artifact().facts()) {
    if (expression.ends_with(')'))
      declarations.insert(fmt::format("static_assert({} == {}, \"the providers were built for another struct\");\n",
                                      expression, fact.bits));
  }
  return fmt::format(R"(// Written by preheat, for one bundle. Any struct of yours that it names must come before it.
#pragma once

struct __half;
struct __nv_bfloat16;
{}
namespace {} {{

/// The only shape of block that may call these.
constexpr int block_x = {}, block_y = {}, block_z = {};

/// Any integer. One of 64 bits, such as what is left of a large array, saturates.
struct Int {{
  __device__ Int(int n) : value(n) {{}}
  __device__ Int(unsigned n) : value(int(n)) {{}}
  __device__ Int(long long n) : value(n > 0x7FFFFFFF ? 0x7FFFFFFF : n < -0x7FFFFFFF ? -0x7FFFFFFF : int(n)) {{}}
  __device__ Int(unsigned long long n) : Int((long long)n) {{}}
  __device__ Int(long n) : Int((long long)n) {{}}
  __device__ Int(unsigned long n) : Int((long long)n) {{}}
  int value;
}};

/// It belongs in shared memory.
struct alignas({}) Scratch {{
  unsigned char bytes[{}];
}};
{}
}}
)",
                     join(std::vector(declarations.begin(), declarations.end()), ""), name, bundle.block().x,
                     bundle.block().y, bundle.block().z, bundle.scratch_align(),
                     std::max<std::size_t>(bundle.scratch_bytes(), 1), wrappers);
}

}  // namespace preheat::coop
