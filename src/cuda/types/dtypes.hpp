// What is known of each `Dtype`, and which of them a kernel's parameter points to.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <preheat/array.hpp>
#include <preheat/artifact.hpp>

namespace preheat {

/// The inverse of `to_string`.
std::optional<Dtype> find_dtype(std::string_view name);
/// Such as "bf16" or "e4m3". Packs hold these, so they cannot change.
std::string_view short_name(Dtype dtype);
/// By its short name, NumPy's or CUDA's.
std::optional<Dtype> find_dtype_by_any_name(std::string_view name);
/// Of NumPy's letter for a kind of number (b, i, u, f or c) and a size; `opaque` for any other.
Dtype dtype_of_letter(char letter, std::uint32_t size);
/// That letter; V for a type that NumPy lacks.
char letter_of(Dtype dtype);
/// In bytes; 0 for `opaque`.
std::uint32_t size_of(Dtype dtype);

/// The type that a parameter is or points to, without qualifiers: "__half" of "__half const*".
std::string_view element_name(std::string_view type);
/// The numbers that a type of CUDA's is made of, by its name: `float32` for "float4". `opaque` for any other type.
Dtype dtype_named(std::string_view type);
/// Likewise for any type. An enum counts as signed, and a pointer as unsigned.
Dtype dtype_of(TypeKind kind, std::uint32_t size, std::string_view name);
/// Likewise for what a parameter points to.
Dtype pointee_dtype(const Parameter& parameter);

/// Lines to put after a source, so that its kernels can be instantiated with CUDA's small floats and complex numbers
/// even if it never names them itself.
std::string includes_for(const std::vector<std::string>& kernels, std::string_view source);

}  // namespace preheat
