// Element types, and descriptions of arrays in device memory.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace preheat {

/// The type of an array's elements. The names follow NumPy and PyTorch.
enum class Dtype : std::uint8_t {
  opaque,  ///< A struct or any other type, of which only the size is known.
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
  float4_e2m1fn_x2,  ///< Two 4-bit values packed in one byte.
};

/// Returns the name that NumPy and PyTorch use, such as "float32" or "bool".
std::string_view to_string(Dtype dtype);
/// Returns the CUDA C++ type, such as "float" or "__half". Throws an `Error` for `Dtype::opaque`.
std::string_view cuda_type(Dtype dtype);

/// A view of an array in device memory, for use as a launch argument or to build a `TensorMap`. It owns neither the
/// data nor the shape and strides. The shape and strides must outlive the call that the view is passed to. A launch
/// does not wait for its kernel, so the data must stay allocated until that has finished.
struct ArrayView {
  void* data = nullptr;                   ///< The device address of the first element.
  Dtype dtype = Dtype::opaque;            ///< The type of the elements.
  std::span<const std::int64_t> shape{};  ///< The size of each dimension.
  /// The stride of each dimension, in elements. Empty means contiguous and row-major.
  std::span<const std::int64_t> strides{};
  /// The ordinal of the device that holds the data; a launch runs on the device of its arrays. Empty means that any
  /// device can reach the data.
  std::optional<int> device{};
  bool read_only = false;         ///< If set, the array is refused for a parameter that points to non-`const`.
  std::uint32_t opaque_size = 0;  ///< The size of an element in bytes, if `dtype` is `Dtype::opaque`.
};

/// The dtype and shape of an array without its data, such as an output that the caller has yet to allocate.
struct ArrayType {
  Dtype dtype = Dtype::opaque;
  std::vector<std::int64_t> shape{};

  friend bool operator==(const ArrayType&, const ArrayType&) = default;
};

}  // namespace preheat
