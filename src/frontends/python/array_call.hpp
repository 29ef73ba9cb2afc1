#pragma once

#include <deque>
#include <functional>

#include "frontends/python/streams.hpp"
#include "kernels/fusion/input_description.hpp"

namespace preheat::python {

using Objects = nb::typed<nb::tuple, nb::object, nb::ellipsis>;

/// Python objects as the inputs and outputs of one call of a fusion or an operator. They must outlive it.
class ArrayCall {
 public:
  /// With `may_describe`, an input may be text, such as "bf16[64,64]".
  ArrayCall(const std::vector<std::string>& names, const nb::tuple& objects, nb::handle stream, bool may_describe);

  /// Those that were given; or else, if there is an `allocate`, new ones of the `types`.
  Objects take_outputs(nb::handle given, nb::handle allocate = {},
                       const std::function<std::vector<ArrayType>()>& types = {});

  template <class Launch>
  void launch(Launch launch_on) const {
    streams_.launch([&] { return outputs.empty() ? std::nullopt : outputs.front().device; }, launch_on);
  }

  std::vector<FusionInput> inputs;
  std::vector<ArrayView> outputs;

 private:
  struct Held {
    nb::object object;
    std::string name;
    ArrayView* view;  ///< Until that has been filled in.
    std::optional<ForeignArray> array{};
  };

  void take(nb::handle object, const std::string& name, ArrayView& view);
  void claim_all();

  std::optional<std::uintptr_t> named_;  ///< The stream.
  Streams streams_;
  std::deque<Held> arrays_;
  std::deque<fusion::InputDescription> described_;
};

}  // namespace preheat::python
