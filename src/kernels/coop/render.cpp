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

/// Returns the declaration of `Op` in the spec's struct.
std::string render_operator(const Spec& spec) {
  if (spec.has_user_operator() || spec.has("extern_op")) {
    return fmt::format(
        "struct Op {{ __device__ {} operator()(const T& a, const T& b) const {{ return ::{}(a, b); }} }};",
        operator_result(spec), spec.value_of("op") + spec.value_of("extern_op"));
  }
  // `None` makes a top-k of numbers use radix selection, which needs no comparison.
  const bool none = !spec.has("op") || (spec.has("select") && spec.dtype("type") != Dtype::opaque);
  return fmt::format("using Op = {};", none ? "None" : "op_" + spec.value_of("op") + "<T>");
}

/// Returns the members of the struct that passes a spec to its primitive's class template.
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
  constant("descending", spec.value_of("order") == "descending" || spec.value_of("select") == "largest");
  constant("vectorize", spec.value_of("algorithm") == "vectorize" && spec.dtype("type") != Dtype::opaque);
  constant("accumulate", spec.has("accumulate"));
  for (const char* option : {"items", "runs", "bins", "begin_bit", "end_bit"}) {
    if (spec.has(option)) constant(option, spec.number(option));
  }
  if (spec.has("mode")) constant("mode", "Mode::" + spec.value_of("mode"));
  if (spec.has("algorithm")) {
    constant("algorithm", fmt::format("cub::{}_{}_{}", spec.is_warp() ? "WARP" : "BLOCK",
                                      spec.primitive().cub_enum_infix, upper_case(spec.value_of("algorithm"))));
  }
  return members;
}

/// Returns the expression that converts a parameter of the C function to the type that the primitive's `run` takes.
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

// This is the source of one provider. The trap stops a block of the wrong shape, whoever launches the kernel. The
// comment in its asm statement survives into the linked PTX, where `Kernel` finds it and reports the mismatch before
// launching.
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
                                                    spec.value_of("extern_op"), spec.cxx_type("type"))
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

/// Returns the typed inline function that kernels call, which forwards to the provider's C function. The result's type
/// is a template parameter, so that `__half` need be complete only in a kernel that calls the function.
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

// The empty namespace ends the preamble after our own include. The user's includes and macros therefore cannot affect
// CUB, and every bundle shares one PCH.
std::string render_source(const std::map<std::string, Spec>& specs, std::string_view user_source,
                          const std::map<std::string, std::string>& macros) {
  std::string source = fmt::format("#include <{}coop/providers.cuh>\nnamespace preheat_coop {{}}\n", virtual_root);
  for (const auto& [name, value] : macros) source += fmt::format("#define {} {}\n", name, value);
  source += fmt::format("#line 1\n{}\n\n", user_source);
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
