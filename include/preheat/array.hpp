#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace preheat {

/// The type of an array's elements.
enum class Dtype : std::uint8_t {
  opaque,  ///< Structs, and any other type: only its size is known.
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
  float8_e4m3fn,
  float8_e5m2,
  float8_e8m0fnu,
  float4_e2m1fn_x2,  ///< Two values in a byte.
};

/// As NumPy and PyTorch spell it, such as "float32" or "bool".
std::string_view to_string(Dtype dtype);
/// As CUDA C++ spells it, such as "float" or "__half". Throws for `opaque`.
std::string_view cuda_type(Dtype dtype);

/// An array in device memory, as a launch argument or for a `TensorMap`. It owns nothing.
struct ArrayView {
  void* data = nullptr;
  Dtype dtype = Dtype::opaque;
  std::span<const std::int64_t> shape{};
  std::span<const std::int64_t> strides{};  ///< In elements. Empty means contiguous, with the last index the fastest.
  /// A launch goes to the device of its arrays. Empty means that any device can reach this one.
  std::optional<int> device{};
  bool read_only = false;
  std::uint32_t opaque_size = 0;  ///< Of an element of `Dtype::opaque`, in bytes.
};

struct ArrayType {
  Dtype dtype = Dtype::opaque;
  std::vector<std::int64_t> shape{};

  friend bool operator==(const ArrayType&, const ArrayType&) = default;
};

}  // namespace preheat
