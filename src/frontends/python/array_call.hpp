// Reading the arguments of a call of a fusion or an operator.
#pragma once

#include <deque>
#include <functional>

#include "frontends/python/stream_choice.hpp"
#include "kernels/fusion/input_description.hpp"

namespace preheat::python {

using Objects = nb::typed<nb::tuple, nb::object, nb::ellipsis>;

/// Converts the Python objects of one call of a fusion or an operator into `inputs` and `outputs`, and chooses the
/// call's stream. Those two point into this object and into the Python objects, which must outlive it.
class ArrayCall {
 public:
  /// Reads the inputs. `names` are for errors. With `may_describe`, an input may be text, such as "bf16[64,64]".
  ArrayCall(const std::vector<std::string>& names, const nb::tuple& objects, nb::handle stream, bool may_describe);

  /// Fills in `outputs`, and returns their Python objects. They are those `given`; or if that is None, new arrays of
  /// the `types` from the function `allocate`; or with no such function, none.
  Objects take_outputs(nb::handle given, nb::handle allocate = {},
                       const std::function<std::vector<ArrayType>()>& types = {});

  /// Calls `launch_on` with the stream to use.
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
    ArrayView* view;  ///< Where `finish_views` is to store its view; null once it has.
    std::optional<ForeignArray> array{};
  };

  void take(nb::handle object, const std::string& name, ArrayView& view);
  /// Exports the arrays that need a stream, and stores the view of each array that was taken since the last call.
  void finish_views();

  std::optional<std::uintptr_t> named_;  ///< The handle of the stream that the caller has named.
  StreamChoice streams_;
  std::deque<Held> arrays_;
  std::deque<fusion::InputDescription> described_;
};

}  // namespace preheat::python
