#include <bit>

#include <preheat/tensor_map.hpp>

#include "cuda/driver/arrays.hpp"
#include "cuda/driver/context.hpp"
#include "util/fail.hpp"

namespace preheat {
namespace {

// The hardware's limits, as `cuTensorMapEncodeTiled` documents them. It says only "invalid value" of each.
constexpr std::size_t most_dimensions = 5;
constexpr std::int64_t granule = 16;
constexpr std::int64_t largest_box = 256;
constexpr std::int64_t largest_extent = std::int64_t{1} << 32;
constexpr std::int64_t stride_limit = std::int64_t{1} << 40;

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

/// 0 for 0, and 1, 2 or 3 for `least` and its next two doublings: the driver's code for a swizzle or a promotion.
int size_code(int bytes, int least, std::string_view what) {
  for (int code = 0; code < 4; ++code) {
    if (bytes == (code == 0 ? 0 : least << (code - 1))) return code;
  }
  reject("a tensor map's {} is {}; expected 0, {}, {} or {}", what, bytes, least, 2 * least, 4 * least);
}

/// As the driver wants it, with the fastest dimension first.
struct TiledLayout {
  TiledLayout(const ArrayView& array, const std::vector<std::int64_t>& wanted_box) {
    const std::int64_t item = item_size(array);
    std::int64_t dense = 1;
    for (std::size_t i = array.shape.size(), place = 0; i-- > 0; dense *= array.shape[i], ++place) {
      const std::int64_t extent = array.shape[i];
      if (extent < 1 || extent > largest_extent)
        reject("dimension {} of a tensor map's array has {} elements; expected 1 to {}", i, extent, largest_extent);
      if (wanted_box[i] < 1 || wanted_box[i] > largest_box)
        reject("dimension {} of a tensor map's box is {}; expected 1 to {}", i, wanted_box[i], largest_box);
      const std::int64_t stride = item * (array.strides.empty() ? dense : array.strides[i]);
      if (extent > 1) check_stride(i, stride, place == 0 ? item : 0);
      extents.at(place) = static_cast<cuuint64_t>(extent);
      strides.at(place) = static_cast<cuuint64_t>(extent > 1 ? stride : granule);
      box.at(place) = static_cast<cuuint32_t>(wanted_box[i]);
    }
  }

  static void check_stride(std::size_t dimension, std::int64_t bytes, std::int64_t required) {
    if (required != 0 && bytes != required)
      reject("the last dimension of a tensor map's array must be contiguous, and its stride is {} bytes", bytes);
    if (required == 0 && (bytes < 0 || bytes >= stride_limit || bytes % granule != 0)) {
      reject("dimension {} of a tensor map's array has a stride of {} bytes; expected a multiple of {} below 2^40",
             dimension, bytes, granule);
    }
  }

  std::array<cuuint64_t, most_dimensions> extents{};
  std::array<cuuint64_t, most_dimensions> strides{};
  std::array<cuuint32_t, most_dimensions> box{};
};

}  // namespace

TensorMap::TensorMap(const ArrayView& array, const TensorMapOptions& options) {
  check_layout(array);
  const std::size_t rank = array.shape.size();
  if (rank < 1 || rank > most_dimensions)
    reject("a tensor map's array has {} dimensions; expected 1 to {}", rank, most_dimensions);
  if (options.box.size() != rank)
    reject("a tensor map's box has {} dimensions, and its array has {}", options.box.size(), rank);
  const CUtensorMapDataType type = element_type(array, options.fill_with_nan);
  const TiledLayout layout(array, options.box);
  const auto swizzle = static_cast<CUtensorMapSwizzle>(size_code(options.swizzle, 32, "swizzle"));
  const auto promotion = static_cast<CUtensorMapL2promotion>(size_code(options.l2_promotion, 64, "l2_promotion"));
  const std::int64_t row = options.box.back() * item_size(array);
  if (row % granule != 0) reject("a row of a tensor map's box has {} bytes; expected a multiple of {}", row, granule);
  if (options.swizzle != 0 && row > options.swizzle)
    reject("a row of a tensor map's box has {} bytes, which is more than its swizzle of {}", row, options.swizzle);
  if (array.data == nullptr || std::bit_cast<std::uintptr_t>(array.data) % granule != 0)
    reject("a tensor map's array must start at a multiple of {} bytes, and starts at {}", granule, array.data);

  const ContextScope context(device_unless_current(array.device));
  const Driver& driver = context.driver();
  if (const int capability = driver.capability(context.device()); capability < 90)
    fail(ErrorKind::driver, "tensor maps need sm_90 or later, and the device is sm_{}", capability);
  constexpr std::array<cuuint32_t, most_dimensions> steps{1, 1, 1, 1, 1};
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
