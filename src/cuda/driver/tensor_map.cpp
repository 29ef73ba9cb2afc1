// Implements the public `TensorMap`, the descriptor through which the Tensor Memory Accelerator (TMA) copies tiles.
#include <bit>

#include <preheat/tensor_map.hpp>

#include "cuda/driver/arrays.hpp"
#include "cuda/driver/context.hpp"
#include "util/fail.hpp"

namespace preheat {
namespace {

// These are the hardware's limits, as documented for `cuTensorMapEncodeTiled`. They are checked here because the driver
// reports every violation only as "invalid value".
constexpr std::size_t tma_max_rank = 5;
constexpr std::int64_t tma_alignment = 16;
constexpr std::int64_t tma_max_box_dim = 256;
constexpr std::int64_t tma_max_global_dim = std::int64_t{1} << 32;
constexpr std::int64_t tma_stride_limit = std::int64_t{1} << 40;

CUtensorMapDataType element_type(const ArrayView& array, bool fill_with_nan) {
  if (array.dtype == Dtype::float16) return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  if (array.dtype == Dtype::bfloat16) return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  if (array.dtype == Dtype::float32) return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  if (array.dtype == Dtype::float64) return CU_TENSOR_MAP_DATA_TYPE_FLOAT64;
  if (fill_with_nan) reject("a tensor map of {} cannot fill with NaN", to_string(array.dtype));
  if (array.dtype == Dtype::int32) return CU_TENSOR_MAP_DATA_TYPE_INT32;
  if (array.dtype == Dtype::int64) return CU_TENSOR_MAP_DATA_TYPE_INT64;
  switch (item_size(array)) {
    case 1:
      return CU_TENSOR_MAP_DATA_TYPE_UINT8;
    case 2:
      return CU_TENSOR_MAP_DATA_TYPE_UINT16;
    case 4:
      return CU_TENSOR_MAP_DATA_TYPE_UINT32;
    case 8:
      return CU_TENSOR_MAP_DATA_TYPE_UINT64;
    default:
      reject("a tensor map's elements have 1, 2, 4 or 8 bytes, and these have {}", item_size(array));
  }
}

/// Converts a swizzle or an L2 promotion from bytes to the driver's enum, which is 0 for none, and 1, 2 or 3 for
/// `least` times 1, 2 or 4.
int size_code(int bytes, int least, std::string_view what) {
  for (int code = 0; code < 4; ++code) {
    if (bytes == (code == 0 ? 0 : least << (code - 1))) return code;
  }
  reject("a tensor map's {} is {}; expected 0, {}, {} or {}", what, bytes, least, 2 * least, 4 * least);
}

/// The array's extents and byte strides, and the box, in the driver's order: the contiguous dimension comes first.
struct TiledLayout {
  TiledLayout(const ArrayView& array, const std::vector<std::int64_t>& wanted_box) {
    const std::int64_t item = item_size(array);
    std::int64_t dense = 1;
    for (std::size_t i = array.shape.size(), dim = 0; i-- > 0; dense *= array.shape[i], ++dim) {
      const std::int64_t extent = array.shape[i];
      if (extent < 1 || extent > tma_max_global_dim)
        reject("dimension {} of a tensor map's array has {} elements; expected 1 to {}", i, extent, tma_max_global_dim);
      if (wanted_box[i] < 1 || wanted_box[i] > tma_max_box_dim)
        reject("dimension {} of a tensor map's box is {}; expected 1 to {}", i, wanted_box[i], tma_max_box_dim);
      const std::int64_t stride = item * (array.strides.empty() ? dense : array.strides[i]);
      if (extent > 1) check_stride(i, stride, dim == 0 ? item : 0);
      extents.at(dim) = static_cast<cuuint64_t>(extent);
      strides.at(dim) = static_cast<cuuint64_t>(extent > 1 ? stride : tma_alignment);
      box.at(dim) = static_cast<cuuint32_t>(wanted_box[i]);
    }
  }

  static void check_stride(std::size_t dimension, std::int64_t bytes, std::int64_t required) {
    if (required != 0 && bytes != required)
      reject("the last dimension of a tensor map's array must be contiguous, and its stride is {} bytes", bytes);
    if (required == 0 && (bytes < 0 || bytes >= tma_stride_limit || bytes % tma_alignment != 0)) {
      reject("dimension {} of a tensor map's array has a stride of {} bytes; expected a multiple of {} below 2^40",
             dimension, bytes, tma_alignment);
    }
  }

  std::array<cuuint64_t, tma_max_rank> extents{};
  std::array<cuuint64_t, tma_max_rank> strides{};
  std::array<cuuint32_t, tma_max_rank> box{};
};

}  // namespace

TensorMap::TensorMap(const ArrayView& array, const TensorMapOptions& options) {
  check_layout(array);
  const std::size_t rank = array.shape.size();
  if (rank < 1 || rank > tma_max_rank)
    reject("a tensor map's array has {} dimensions; expected 1 to {}", rank, tma_max_rank);
  if (options.box.size() != rank)
    reject("a tensor map's box has {} dimensions, and its array has {}", options.box.size(), rank);
  const CUtensorMapDataType type = element_type(array, options.fill_with_nan);
  const TiledLayout layout(array, options.box);
  const auto swizzle = static_cast<CUtensorMapSwizzle>(size_code(options.swizzle, 32, "swizzle"));
  const auto promotion = static_cast<CUtensorMapL2promotion>(size_code(options.l2_promotion, 64, "l2_promotion"));
  const std::int64_t row = options.box.back() * item_size(array);
  if (row % tma_alignment != 0)
    reject("a row of a tensor map's box has {} bytes; expected a multiple of {}", row, tma_alignment);
  if (options.swizzle != 0 && row > options.swizzle)
    reject("a row of a tensor map's box has {} bytes, which is more than its swizzle of {}", row, options.swizzle);
  if (array.data == nullptr || std::bit_cast<std::uintptr_t>(array.data) % tma_alignment != 0)
    reject("a tensor map's array must start at a multiple of {} bytes, and starts at {}", tma_alignment, array.data);

  const ContextScope context(device_unless_current(array.device));
  const Driver& driver = context.driver();
  if (const int capability = driver.capability(context.device()); capability < 90)
    fail(ErrorKind::driver, "tensor maps need sm_90 or later, and the device is sm_{}", capability);
  constexpr std::array<cuuint32_t, tma_max_rank> steps{1, 1, 1, 1, 1};
  CUtensorMap map{};
  driver.check(driver.cuTensorMapEncodeTiled(&map, type, static_cast<cuuint32_t>(rank), array.data,
                                             layout.extents.data(), layout.strides.data() + 1, layout.box.data(),
                                             steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, promotion,
                                             options.fill_with_nan ? CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA
                                                                   : CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
               "encode the tensor map (does its box fit in shared memory?)");
  bytes_ = std::bit_cast<decltype(bytes_)>(map);
}

}  // namespace preheat
