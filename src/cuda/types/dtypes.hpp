// The names and sizes of each `Dtype`, and the mapping from a kernel's C++ types to them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <preheat/array.hpp>
#include <preheat/artifact.hpp>

namespace preheat {

/// Returns the dtype whose `to_string` is `name`, if there is one.
std::optional<Dtype> find_dtype(std::string_view name);
/// Returns a name such as "bf16" or "e4m3". Packs contain these names, so they must not change.
std::string_view short_name(Dtype dtype);
/// Finds a dtype by its short name, its NumPy name or its CUDA C++ type.
std::optional<Dtype> find_dtype_by_any_name(std::string_view name);
/// Returns the dtype with this size and NumPy `dtype.kind` (b, i, u, f or c), or `opaque` if there is none.
Dtype dtype_of_numpy_kind(char numpy_kind, std::uint32_t size);
/// Returns NumPy's `dtype.kind`, which is V for a type that NumPy lacks.
char numpy_kind_of(Dtype dtype);
/// Returns the size in bytes, which is 0 for `opaque`.
std::uint32_t size_of(Dtype dtype);

/// Returns the unqualified type that a parameter is or points to, for example "__half" for "__half const*".
std::string_view element_name(std::string_view type);
/// Returns the scalar type of which a CUDA type consists, for example `float32` for "float4". Returns `opaque` for a
/// name that it does not know.
Dtype dtype_named(std::string_view type);
/// Does the same for a type whose kind and size are known too. An enum counts as signed, and a pointer as unsigned.
Dtype dtype_of(TypeKind kind, std::uint32_t size, std::string_view name);
/// Does the same for the type that a parameter points to.
Dtype pointee_dtype(const Parameter& parameter);

/// Returns the #include lines to append to a source whose kernels are instantiated with types such as `__half`. A
/// template's source need not mention those types, and then has no reason to include their headers.
std::string includes_for(const std::vector<std::string>& kernels, std::string_view source);

}  // namespace preheat
