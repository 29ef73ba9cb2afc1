// Reading the arrays of PyTorch, CuPy, JAX, Numba and any other library, without importing one.
#pragma once

#include <cuda.h>

#include "frontends/python/binding.hpp"

namespace preheat::python {

/// Thrown for an object that will not do, with what it is, to follow "was given".
struct Unfit : std::runtime_error {
  using runtime_error::runtime_error;
};

class ForeignArray {
 public:
  /// Whether its type is one of arrays. With `ask_instance`, an object may also have an interface of its own.
  static bool recognise(nb::handle object, bool ask_instance);

  /// Of an object that was recognised. Throws `Unfit` unless it is in a GPU's reach.
  explicit ForeignArray(nb::handle object);

  /// Whether its owner names no stream, and instead wants to know ours. Then `view` is empty until `claim`.
  [[nodiscard]] bool awaits_stream() const { return unclaimed_.is_valid(); }
  void claim(CUstream ours);

  ArrayView view;
  std::optional<CUstream> stream;  ///< The one that its owner works on.

 private:
  void read_interface(nb::handle object);
  void read_capsule(nb::object capsule);

  nb::handle unclaimed_;
  nb::object capsule_;
  std::vector<std::int64_t> extents_;
};

/// A `cudaStream_t` as an int, or a stream of any library.
CUstream read_stream(nb::handle stream);

}  // namespace preheat::python
