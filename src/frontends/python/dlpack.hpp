// The parts of DLPack 1.3's binary interface that nanobind does not declare.
#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>

namespace preheat::python::dlpack {

using Tensor = nanobind::dlpack::dltensor;
using Code = nanobind::dlpack::dtype_code;

constexpr std::uint32_t major_version = 1;
constexpr std::int32_t cuda = 2;
constexpr std::int32_t cuda_managed = 13;

/// What a capsule named "dltensor_versioned" points to. One named "dltensor" starts with its `Tensor`.
struct Versioned {
  static constexpr std::uint64_t read_only = 1;
  static constexpr std::uint64_t copied = 2;

  std::uint32_t major;
  std::uint32_t minor;
  void* context;
  void* deleter;
  std::uint64_t flags;
  Tensor tensor;
};

/// The C exchange interface: a table of functions in a type's `__dlpack_c_exchange_api__`. They return 0, or raise.
struct Exchange {
  std::uint32_t major;
  std::uint32_t minor;
  const Exchange* older;
  void* allocate;
  void* export_owned;
  void* import_owned;
  int (*view)(void* object, Tensor* tensor);  ///< May be null.
  int (*current_stream)(std::int32_t device_type, std::int32_t device, void** stream);
};

}  // namespace preheat::python::dlpack
