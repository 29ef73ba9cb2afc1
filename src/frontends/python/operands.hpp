// Python objects as launch arguments. Whether they fit their parameters is for the library to say.
#pragma once

#include <memory_resource>

#include "frontends/python/streams.hpp"

namespace preheat::python {

/// A `TensorMap`, with the array that it describes: that stays alive, and gives a launch its device and stream.
struct MappedArray {
  std::unique_ptr<TensorMap> map;
  nb::object array;
  void* address;
};

/// Runs `read`; if what it reads will not do, calls `refuse` with what that is, to follow "was given".
template <class Read, class Refuse>
void reading(nb::handle object, Read read, Refuse refuse) {
  try {
    read();
  } catch (const Unfit& unfit) {
    refuse(unfit.what());
  } catch (const nb::cast_error&) {
    refuse(describe_object(object) + " whose description of itself is malformed");
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    refuse(fmt::format("{} that cannot be read ({})", describe_object(object), describe_exception(error)));
  }
}

/// The arguments of one launch. The objects must outlive it.
class Operands {
 public:
  /// `stream` is the one that the caller has named, if any.
  Operands(const Kernel& kernel, const nb::tuple& objects, std::optional<CUstream> stream);

  [[nodiscard]] std::span<const Argument> arguments() const { return arguments_; }
  [[nodiscard]] const Streams& streams() const { return streams_; }
  /// That of the first argument that has one.
  [[nodiscard]] std::optional<int> device() const;

 private:
  /// What an argument points at.
  struct Held {
    Held() {}  // NOLINT(modernize-use-equals-default): that would fill all of it with zeros first
    std::uint64_t bits = 0;
    std::string bytes;
    std::optional<ForeignArray> array;
  };

  static Argument read(nb::handle object, const Parameter& parameter, Held& held);
  static Argument read_number(nb::handle number, const Parameter& parameter, Held& held);
  static Argument read_value(nb::handle object, const Parameter& parameter, Held& held);
  /// For a `float4` or its like.
  static Argument read_vector(nb::handle object, const Parameter& parameter, Held& held);

  // A launch of up to a dozen arguments allocates nothing.
  std::array<std::byte, 4096> buffer_;
  std::pmr::monotonic_buffer_resource memory_{buffer_.data(), buffer_.size()};
  std::pmr::vector<Held> held_{&memory_};
  std::pmr::vector<Argument> arguments_{&memory_};
  Streams streams_;
};

}  // namespace preheat::python
