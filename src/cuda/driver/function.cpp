#include "cuda/driver/function.hpp"

#include <array>

#include "cuda/driver/launch_watch.hpp"
#include "util/fail.hpp"

namespace preheat {
namespace {

// The same on every GPU so far.
constexpr Dim3 largest_grid{0x7FFFFFFF, 65535, 65535};
constexpr Dim3 largest_block{1024, 1024, 64};
constexpr std::int64_t portable_cluster = 8;

std::string describe(Dim3 extent) { return fmt::format("({}, {}, {})", extent.x, extent.y, extent.z); }

std::int64_t volume(Dim3 extent) { return extent.x * extent.y * extent.z; }

unsigned narrow(std::int64_t extent) { return static_cast<unsigned>(extent); }

void check_extent(Dim3 extent, Dim3 largest, const char* what, const std::string& kernel) {
  if (extent.x < 1 || extent.y < 1 || extent.z < 1 || extent.x > largest.x || extent.y > largest.y ||
      extent.z > largest.z) {
    reject("the {} of {} is {}; expected from (1, 1, 1) to {}", what, kernel, describe(extent), describe(largest));
  }
}

}  // namespace

Function::Function(const ContextScope& context, CUfunction handle, std::string name)
    : driver_(context.driver()),
      device_(context.device()),
      handle_(handle),
      name_(std::move(name)),
      shared_allowed_(static_cast<std::size_t>(attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES))) {}

int Function::attribute(CUfunction_attribute which) const {
  int value = 0;
  driver_.check(driver_.cuFuncGetAttribute(&value, which, handle_), "query " + name_);
  return value;
}

// Raised once, to all that the device has, so that no two threads can undo each other's.
void Function::allow_shared(std::size_t bytes) const {
  if (bytes <= shared_allowed_.load(std::memory_order_acquire)) return;
  const int fixed = attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  const int limit = driver_.attribute(device_, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  if (bytes > static_cast<std::size_t>(limit - fixed)) {
    reject("{} asks for {} bytes of dynamic shared memory beside its own {}, and a block on this device has {}", name_,
           bytes, fixed, limit);
  }
  driver_.check(driver_.cuFuncSetAttribute(handle_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, limit - fixed),
                "give " + name_ + " more shared memory");
  shared_allowed_ = static_cast<std::size_t>(limit - fixed);
}

void Function::launch(const LaunchConfig& config, void** values) const {
  const Dim3& grid = config.grid;
  const Dim3& block = config.block;
  check_extent(grid, largest_grid, "grid", name_);
  check_extent(block, largest_block, "block", name_);
  allow_shared(config.shared_bytes);
  const CUresult result =
      config.cluster || config.cooperative || config.dependent
          ? launch_with_attributes(config, values)
          : driver_.cuLaunchKernel(handle_, narrow(grid.x), narrow(grid.y), narrow(grid.z), narrow(block.x),
                                   narrow(block.y), narrow(block.z), static_cast<unsigned>(config.shared_bytes),
                                   config.stream, values, nullptr);
  if (result != CUDA_SUCCESS) explain(config, result);
  LaunchWatch::note(device_, config.stream);
}

CUresult Function::launch_with_attributes(const LaunchConfig& config, void** values) const {
  std::array<CUlaunchAttribute, 3> attributes{};
  CUlaunchConfig launch{narrow(config.grid.x),
                        narrow(config.grid.y),
                        narrow(config.grid.z),
                        narrow(config.block.x),
                        narrow(config.block.y),
                        narrow(config.block.z),
                        static_cast<unsigned>(config.shared_bytes),
                        config.stream,
                        attributes.data(),
                        0};
  const auto add = [&](CUlaunchAttributeID id) -> CUlaunchAttributeValue& {
    CUlaunchAttribute& attribute = attributes.at(launch.numAttrs++);
    attribute.id = id;
    return attribute.value;
  };
  if (config.cluster) {
    const Dim3 cluster = *config.cluster;
    check_extent(cluster, config.grid, "cluster", name_);
    if (config.grid.x % cluster.x != 0 || config.grid.y % cluster.y != 0 || config.grid.z % cluster.z != 0) {
      reject("the grid of {} is {}, which is no multiple of its cluster, {}", name_, describe(config.grid),
             describe(cluster));
    }
    if (volume(cluster) > portable_cluster)
      driver_.cuFuncSetAttribute(handle_, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
    add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {narrow(cluster.x), narrow(cluster.y), narrow(cluster.z)};
  }
  if (config.cooperative) add(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative = 1;
  if (config.dependent)
    add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION).programmaticStreamSerializationAllowed = 1;
  return driver_.cuLaunchKernelEx(&launch, handle_, values, nullptr);
}

void Function::explain(const LaunchConfig& config, CUresult result) const {
  if (result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES) {
    if (const int most = attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK); volume(config.block) > most) {
      reject("the block of {} has {} threads, and at most {} fit, given its {} registers and its launch bounds", name_,
             volume(config.block), most, attribute(CU_FUNC_ATTRIBUTE_NUM_REGS));
    }
  }
  if (result == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE) {
    reject("the cooperative grid of {} has {} blocks, and at most {} fit on the device at once", name_,
           volume(config.grid), occupancy(config.block, config.shared_bytes).blocks_per_device);
  }
  const bool foreign_stream =
      config.stream != nullptr && (result == CUDA_ERROR_INVALID_HANDLE || result == CUDA_ERROR_INVALID_CONTEXT);
  driver_.fail_to(
      fmt::format("launch {}{}", name_, foreign_stream ? " (is the stream of another device or context?)" : ""),
      result);
}

Occupancy Function::occupancy(Dim3 block, std::size_t shared_bytes) const {
  check_extent(block, largest_block, "block", name_);
  allow_shared(shared_bytes);
  int blocks = 0;
  driver_.check(driver_.cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, handle_, static_cast<int>(volume(block)),
                                                                    shared_bytes),
                "work out the occupancy of " + name_);
  return {blocks, blocks * driver_.attribute(device_, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)};
}

}  // namespace preheat
