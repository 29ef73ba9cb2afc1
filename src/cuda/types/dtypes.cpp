#include "cuda/types/dtypes.hpp"

#include <algorithm>
#include <array>

#include "util/fail.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

struct DtypeInfo {
  std::string_view name;
  char numpy_kind;  ///< NumPy's `dtype.kind`.
  std::uint32_t size;
  std::string_view type;                            ///< The CUDA C++ type.
  std::string_view header{};                        ///< The header that declares it, unless it is built in.
  std::array<std::string_view, 3> related_types{};  ///< Other C++ types that consist of such numbers.
};

/// The rows are in the order of the enumerators of `Dtype`.
constexpr std::array<DtypeInfo, 20> dtypes{{
    {"opaque", 'V', 0, ""},
    {"bool", 'b', 1, "bool"},
    {"int8", 'i', 1, "signed char"},
    {"int16", 'i', 2, "short"},
    {"int32", 'i', 4, "int"},
    {"int64", 'i', 8, "long long"},
    {"uint8", 'u', 1, "unsigned char"},
    {"uint16", 'u', 2, "unsigned short"},
    {"uint32", 'u', 4, "unsigned"},
    {"uint64", 'u', 8, "unsigned long long"},
    {"float16", 'f', 2, "__half", "cuda_fp16.h", {"__half2", "cutlass::half_t"}},
    {"bfloat16", 'V', 2, "__nv_bfloat16", "cuda_bf16.h", {"__nv_bfloat162", "cutlass::bfloat16_t"}},
    {"float32", 'f', 4, "float", "", {"cutlass::tfloat32_t"}},
    {"float64", 'f', 8, "double"},
    {"complex64", 'c', 8, "cuda::std::complex<float>", "cuda/std/complex"},
    {"complex128", 'c', 16, "cuda::std::complex<double>", "cuda/std/complex"},
    {"float8_e4m3fn",
     'V',
     1,
     "__nv_fp8_e4m3",
     "cuda_fp8.h",
     {"__nv_fp8x2_e4m3", "__nv_fp8x4_e4m3", "cutlass::float_e4m3_t"}},
    {"float8_e5m2",
     'V',
     1,
     "__nv_fp8_e5m2",
     "cuda_fp8.h",
     {"__nv_fp8x2_e5m2", "__nv_fp8x4_e5m2", "cutlass::float_e5m2_t"}},
    {"float8_e8m0fnu",
     'V',
     1,
     "__nv_fp8_e8m0",
     "cuda_fp8.h",
     {"__nv_fp8x2_e8m0", "__nv_fp8x4_e8m0", "cutlass::float_ue8m0_t"}},
    {"float4_e2m1fn_x2", 'V', 1, "__nv_fp4x2_e2m1", "cuda_fp4.h", {"__nv_fp4x4_e2m1"}},
}};

constexpr std::array<std::string_view, dtypes.size()> short_names{
    "opaque", "bool", "i8",  "i16", "i32", "i64",  "u8",   "u16",  "u32",  "u64",
    "f16",    "bf16", "f32", "f64", "c64", "c128", "e4m3", "e5m2", "e8m0", "e2m1x2"};

const DtypeInfo& dtype_info(Dtype dtype) { return dtypes.at(static_cast<std::size_t>(dtype)); }

template <class Test>
std::optional<Dtype> dtype_where(Test test) {
  const auto* found = std::find_if(dtypes.begin() + 1, dtypes.end(), test);
  return found == dtypes.end() ? std::nullopt : std::optional(static_cast<Dtype>(found - dtypes.begin()));
}

/// Returns the scalar type of a CUDA vector type such as "float4", "ulonglong2" or "double4_32a", or else `opaque`.
Dtype dtype_of_vector(std::string_view name) {
  if (name.ends_with("_16a") || name.ends_with("_32a")) name.remove_suffix(4);
  if (name.empty() || name.back() < '1' || name.back() > '4') return Dtype::opaque;
  name.remove_suffix(1);
  if (name == "float" || name == "double") return name == "float" ? Dtype::float32 : Dtype::float64;
  const bool is_unsigned = name.starts_with('u');
  if (is_unsigned) name.remove_prefix(1);
  for (const auto& [scalar, size] : {std::pair<std::string_view, std::uint32_t>{"char", 1},
                                     {"short", 2},
                                     {"int", 4},
                                     {"long", 8},
                                     {"longlong", 8}}) {
    if (name == scalar) return dtype_of_numpy_kind(is_unsigned ? 'u' : 'i', size);
  }
  return Dtype::opaque;
}

}  // namespace

std::string_view to_string(Dtype dtype) { return dtype_info(dtype).name; }

std::string_view cuda_type(Dtype dtype) {
  if (dtype == Dtype::opaque) reject("an opaque dtype has no type in CUDA C++; name the type itself");
  return dtype_info(dtype).type;
}

std::optional<Dtype> find_dtype(std::string_view name) {
  return dtype_where([&](const DtypeInfo& info) { return info.name == name; });
}

std::string_view short_name(Dtype dtype) { return short_names.at(static_cast<std::size_t>(dtype)); }

std::optional<Dtype> find_dtype_by_any_name(std::string_view name) {
  return dtype_where([&](const DtypeInfo& info) {
    return info.name == name || info.type == name || short_names.at(&info - dtypes.data()) == name;
  });
}

Dtype dtype_of_numpy_kind(char numpy_kind, std::uint32_t size) {
  const auto fits = [&](const DtypeInfo& info) { return info.numpy_kind == numpy_kind && info.size == size; };
  return numpy_kind == 'V' ? Dtype::opaque : dtype_where(fits).value_or(Dtype::opaque);
}

char numpy_kind_of(Dtype dtype) { return dtype_info(dtype).numpy_kind; }

std::uint32_t size_of(Dtype dtype) { return dtype_info(dtype).size; }

std::string_view element_name(std::string_view type) {
  if (type.ends_with('*')) type.remove_suffix(1);
  for (const std::string_view qualifier : {" volatile", " const"}) {
    if (type.ends_with(qualifier)) type.remove_suffix(qualifier.size());
  }
  return type;
}

Dtype dtype_named(std::string_view type) {
  // libcu++, Thrust and CUTLASS each have a `complex`, in namespaces that change from release to release.
  if (const std::size_t at = type.find('<'); at != nowhere && type.substr(0, at).ends_with("::complex")) {
    if (type.substr(at) == "<float>") return Dtype::complex64;
    if (type.substr(at) == "<double>") return Dtype::complex128;
  }
  const auto is_named = [&](const DtypeInfo& info) {
    return !type.empty() && (info.type == type || std::ranges::count(info.related_types, type) != 0);
  };
  return dtype_where(is_named).value_or(dtype_of_vector(type));
}

Dtype dtype_of(TypeKind kind, std::uint32_t size, std::string_view name) {
  switch (kind) {
    case TypeKind::boolean:
      return Dtype::boolean;
    case TypeKind::signed_integer:
    case TypeKind::enumeration:
      return dtype_of_numpy_kind('i', size);
    case TypeKind::unsigned_integer:
    case TypeKind::pointer:
      return dtype_of_numpy_kind('u', size);
    case TypeKind::floating_point:
      return dtype_of_numpy_kind('f', size);
    case TypeKind::none:
    case TypeKind::other:
      break;
  }
  return dtype_named(name);
}

Dtype pointee_dtype(const Parameter& parameter) {
  return dtype_of(parameter.pointee_kind, parameter.pointee_size, element_name(parameter.type));
}

std::string includes_for(const std::vector<std::string>& kernels, std::string_view source) {
  std::string lines;
  for (const DtypeInfo& info : dtypes) {
    const auto names_it = [&](std::string_view text) { return contains(text, info.type); };
    if (info.header.empty() || std::ranges::none_of(kernels, names_it)) continue;
    // A source that uses the name either includes the header already, or defines its own type of that name.
    if (!has_identifier(source, info.type)) lines += fmt::format("\n\n#include <{}>\n", info.header);
  }
  return lines;
}

}  // namespace preheat
