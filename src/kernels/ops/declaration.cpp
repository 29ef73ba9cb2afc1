#include "kernels/ops/declaration.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "cuda/types/dtypes.hpp"
#include "kernels/ops/spec_parser.hpp"
#include "util/fail.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat::ops {
namespace {

/// Throws unless TensorRT has this dtype. Every operator must be usable as a TensorRT plugin.
void check_tensorrt_dtype(Dtype dtype, std::string_view what) {
  constexpr std::array supported{Dtype::float32, Dtype::float16, Dtype::bfloat16, Dtype::float8_e4m3fn, Dtype::int8,
                                 Dtype::uint8,   Dtype::int32,   Dtype::int64,    Dtype::boolean};
  if (std::ranges::count(supported, dtype) != 0) return;
  reject("{} is {}, which TensorRT lacks; expected f32, f16, bf16, e4m3, i8, u8, i32, i64 or bool", what,
         short_name(dtype));
}

void check_block(Dim3 block) {
  if (std::min({block.x, block.y, block.z}) >= 1 && std::max(block.x, block.y) <= 1024 && block.z <= 64 &&
      block.x * block.y * block.z <= 1024)
    return;
  reject("the block is ({}, {}, {}); expected from (1, 1, 1) to (1024, 1024, 64), with at most 1024 threads", block.x,
         block.y, block.z);
}

/// Returns whether a name is safe in a framework's schema or a Python signature, which allow less than C++ does.
bool is_plain_name(std::string_view name) {
  return is_identifier(name) && std::ranges::all_of(name, [](unsigned char c) { return c < 0x80 && c != '$'; });
}

void check_name(std::string_view name) {
  const std::size_t colons = name.find("::");
  const std::string_view space = name.substr(0, colons);
  if (colons == nowhere || !is_plain_name(space) || !is_plain_name(name.substr(colons + 2)))
    reject("an operator's name is '{}'; expected NAMESPACE::NAME", name);
  if (space == "trt" || space == "tensorrt" || space == "std") reject("TensorRT reserves the namespace '{}'", space);
}

/// Checks the names of all constants, and returns those with integer values, which expressions may use.
SpecParser::Names integer_constants(const OperatorSpec& spec) {
  SpecParser::Names names;
  for (const auto& [name, text] : spec.constants) {
    if (!is_identifier(name) || name == "T")
      reject("a constant's name is '{}'; expected an identifier other than T", name);
    std::int64_t value = 0;
    const char* end = text.data() + text.size();
    if (const auto read = std::from_chars(text.data(), end, value); read.ec == std::errc() && read.ptr == end)
      names[name].value = value;
  }
  return names;
}

void check_dtypes(const std::vector<Dtype>& dtypes, const std::vector<DeclaredParameter>& parameters) {
  const auto first_t =
      std::ranges::find_if(parameters, [](const DeclaredParameter& declared) { return !declared.dtype; });
  if (first_t == parameters.end() && !dtypes.empty()) reject("there are dtypes for T, and the signature has no T");
  if (first_t != parameters.end() && dtypes.empty())
    reject("'{}' points to T, and no dtypes are given; list the types that T may stand for", first_t->name);
  if (dtypes.size() > 1 && first_t->role != DeclaredParameter::Role::input)
    reject("no input points to T, so nothing chooses among its dtypes");
  for (const Dtype dtype : dtypes) {
    check_tensorrt_dtype(dtype, "a dtype for T");
    if (std::ranges::count(dtypes, dtype) > 1) reject("{} is listed twice in the dtypes", short_name(dtype));
  }
}

}  // namespace

Declaration::Declaration(const OperatorSpec& spec) : dtypes(spec.dtypes), block(spec.block), alignment(spec.alignment) {
  check_block(block);
  if (alignment != 0 && (alignment < 0 || alignment > 256 || !std::has_single_bit(static_cast<unsigned>(alignment))))
    reject("the alignment is {}; expected a power of two up to 256, which is what TensorRT gives", alignment);
  names_ = integer_constants(spec);
  SpecParser(spec.signature, "the signature", parameters, names_).signature();
  for (const DeclaredParameter& declared : parameters) {
    if (declared.dtype) check_tensorrt_dtype(*declared.dtype, fmt::format("the dtype of '{}'", declared.name));
    if (declared.role == DeclaredParameter::Role::input && declared.has_batch && !first_batched_input)
      first_batched_input = inputs.size();
    if (declared.is_pointer())
      (declared.role == DeclaredParameter::Role::input ? inputs : outputs).push_back(declared.name);
  }
  if (inputs.empty() || outputs.empty())
    reject("the signature has no {}; it must be inputs, int32 extras and outputs", inputs.empty() ? "input" : "output");

  check_dtypes(dtypes, parameters);
  if (dtypes.empty()) dtypes.push_back(Dtype::opaque);

  std::vector<SizeExpr> shared = SpecParser(spec.shared_bytes, "shared_bytes", parameters, names_).list();
  if (shared.size() != 1) reject("shared_bytes is '{}'; expected one expression", spec.shared_bytes);
  shared_bytes = std::move(shared[0]);
}

void Declaration::complete(const OperatorSpec& spec) {
  check_name(spec.name);
  if (parameters.size() > 2 && parameters.size() == inputs.size() + outputs.size() && !contains(spec.signature, "->"))
    reject("the signature has no extras, so it must have -> ahead of its outputs");
  for (const DeclaredParameter& declared : parameters) {
    const std::string& name = declared.name;
    if (!is_plain_name(name)) reject("a parameter is named '{}'; a framework needs plain ASCII", name);
    if (!declared.is_pointer() && declared.sizes.empty())
      reject("the extra '{0}' has no expression; write it as {0}:i32=numel({1}), or give a dimension that name", name,
             inputs[0]);
    if (declared.role != DeclaredParameter::Role::output) continue;
    if (!declared.has_shape) reject("the output '{0}' has no shape; write it as {0}:*T[m,n]", name);
    if (declared.has_batch && !first_batched_input)
      reject("the shape of '{}' starts with ..., but no input's shape does", name);
  }
  grid = SpecParser(spec.grid, "the grid", parameters, names_).list();
  if (grid.size() > 3) reject("the grid has {} dimensions; expected one to three", grid.size());
  grid.resize(3, {.value = 1});
}

void check_shared_memory(std::int64_t bytes, std::uint64_t static_bytes, const Target& target) {
  if (bytes >= 0 && static_cast<std::uint64_t>(bytes) + static_bytes <= target.max_shared_bytes()) return;
  reject(
      "the dynamic shared memory is {} bytes, beside the kernel's own {} static bytes; a block on {} may have from 0 "
      "to {} in all",
      bytes, static_bytes, target.real(), target.max_shared_bytes());
}

int parse_driver(std::string_view text) {
  const std::vector<std::string_view> parts = split(trim(text), '.');
  const std::uint64_t major = parse_unsigned(parts.front()).value_or(0);
  const std::uint64_t minor = parts.size() == 1 ? 0 : parse_unsigned(parts.back()).value_or(100);
  if (parts.size() > 2 || major < 12 || major > 99 || minor > 99)
    reject("the driver is '{}'; expected the CUDA release that it serves, 12.0 or later, such as 12.4", text);
  return static_cast<int>(1000 * major + 10 * minor);
}

}  // namespace preheat::ops
