// Binds `Tuner`, which preheat/_tuner.py wraps.
#include "frontends/python/gil.hpp"
#include "frontends/python/result_class.hpp"
#include "frontends/python/values.hpp"

namespace preheat::python {
namespace {

ErrorKind kind_named(std::string_view name) {
  for (const ErrorKind kind : {ErrorKind::timeout, ErrorKind::cancelled, ErrorKind::crash, ErrorKind::toolchain,
                               ErrorKind::system, ErrorKind::pack}) {
    if (to_string(kind) == name) return kind;
  }
  return ErrorKind::invalid_argument;  // The tuner treats the rest alike.
}

/// Calls the user's `launch`. If it raises an `Exception`, that becomes an `Error`, for which the tuner skips the
/// variant as it would in C++; a `preheat.Error` keeps its kind. `KeyboardInterrupt` and its like end the tuning.
void launch_variant(nb::handle launch, const Kernel& kernel, std::size_t variant) {
  const AcquireGil acquired;
  try {
    launch(Kernel(kernel), variant);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    if (!error.matches(nb::module_::import_("preheat._errors").attr("Error"))) reject("{}", describe_exception(error));
    const nb::handle raised = error.value();
    const auto text = [&](const char* name) { return read_bytes(raised.attr(name), name); };
    throw Error(kind_named(text("kind")), text("message"), text("log"));
  }
}

/// Wraps a Python function so that it can be called while the GIL is released. None gives an empty function.
template <class... Args>
std::function<void(Args...)> with_gil(nb::handle function) {
  if (function.is_none()) return {};
  return [function](Args... args) {
    const AcquireGil acquired;
    function(args...);
  };
}

}  // namespace

void bind_tuner(nb::module_& module) {
  ResultClass<Trial>(module, "Trial", "How one variant fared: its median time on the GPU, or why it was skipped.")
      .field("name", &Trial::name)
      .field("ms", &Trial::ms)
      .field("reason", &Trial::reason)
      .pickles();
  ResultClass<Tuning>(module, "Tuning", "")
      .field("kernel", &Tuning::kernel)
      .field("winner", &Tuning::winner)
      .field("trials", &Tuning::trials)
      .field("origin", &Tuning::origin);
  nb::class_<Tuner>(module, "Tuner")
      .def(
          "__init__",
          [](Tuner* self, const std::vector<std::string>& names, nb::handle requests, nb::handle compiler) {
            std::vector<Variant> variants;
            for (const nb::handle request : requests)
              variants.push_back({names.at(variants.size()), read_request(request)});
            new (self) Tuner(std::move(variants), read_compiler(compiler));
          },
          "names"_a, "requests"_a, "compiler"_a.none())
      .def(
          "tune",
          [](const Tuner& self, std::string_view problem, nb::handle launch, nb::handle reset, nb::handle on_progress,
             std::optional<int> device, bool again) {
            const TuneOptions options{with_gil<>(reset), with_gil<std::size_t>(on_progress), device, again};
            return call_blocking([&] { return self.tune(problem, std::bind_front(launch_variant, launch), options); });
          },
          "problem"_a, "launch"_a, "reset"_a.none(), "on_progress"_a.none(), "device"_a.none(), "again"_a);
}

}  // namespace preheat::python
