// Calling host functions in a shared library that the nvcc back end built.
#pragma once

#include <string>
#include <type_traits>

#include <preheat/artifact.hpp>

namespace preheat {

/// A shared library, built with `Emit::library` and loaded into this process. It is never unloaded, so its function
/// pointers stay valid after the `Library` is destroyed. Identical libraries are loaded only once.
class Library {
 public:
  /// Loads the artifact. Throws an `Error` if it is not a shared library, or if the dynamic loader rejects it.
  explicit Library(const Artifact& artifact);

  /// Returns a pointer to an `extern "C"` function, as in `function<int(float*, int)>("run")`. Nothing checks that
  /// `Signature` is the function's type. Throws an `Error` if the library does not define the name.
  template <class Signature>
    requires std::is_function_v<Signature>
  [[nodiscard]] Signature* function(const std::string& name) const {
    return reinterpret_cast<Signature*>(address(name));
  }
  /// Returns the address of a symbol as `dlsym` does, but throws an `Error` unless this library itself defines it.
  [[nodiscard]] void* address(const std::string& name) const;

 private:
  void* handle_;
};

}  // namespace preheat
