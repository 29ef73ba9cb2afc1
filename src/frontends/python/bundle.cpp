// Binds `Bundle`, which preheat/_bundle.py wraps, and what the adapters for Numba and CuTe DSL need of a bundle.
#include <array>

#include "cuda/binary/formats.hpp"
#include "frontends/python/gil.hpp"
#include "frontends/python/result_class.hpp"
#include "frontends/python/values.hpp"
#include "kernels/coop/inline_ptx.hpp"

namespace preheat::python {
namespace {

/// `pattern` is a `preheat.Request` that serves only to carry the bundle's source, inputs and options.
void make_bundle(Bundle* self, const std::vector<std::string>& specs, const std::string& name, std::string_view scratch,
                 nb::handle pattern, nb::handle given_compiler) {
  const Request request = read_request(pattern);
  const BundleOptions options{
      name, coop::parse_scratch_layout(scratch), {request.name, request.source}, request.inputs, request.options};
  const Compiler compiler = read_compiler(given_compiler);
  const Bundle bundle = call_blocking([&] { return Bundle(specs, options, compiler); });
  warn_of_log(bundle.artifact());
  new (self) Bundle(bundle);
}

void bind_for_adapters(nb::module_& module) {
  using coop::Operand;
  constexpr static std::array roles{"items", "input", "output", "source", "target", "value", "integer", "result"};
  ResultClass<Operand>(module, "Operand", "")
      .field("name", &Operand::name)
      .computed("role", [](const Operand& self) { return roles.at(static_cast<std::size_t>(self.role)); })
      .field("type", &Operand::type)
      .field("dtype", &Operand::dtype)
      .field("count", &Operand::count)
      .computed("is_array", [](const Operand& self) { return self.is_array(); });
  module.def("operands_of", [](const Provider& provider) {
    std::vector<Operand> operands = coop::Spec(provider.spec).operands();
    std::erase_if(operands, [](const Operand& operand) { return !operand.present; });
    return operands;
  });
  ResultClass<coop::InlinePtx>(module, "InlinePtx", "")
      .field("text", &coop::InlinePtx::text)
      .field("constraints", &coop::InlinePtx::constraints);
  module.def(
      "inline_ptx",
      [](const Bundle& bundle, nb::handle given) {
        const Compiler compiler = read_compiler(given);
        return call_blocking([&] { return coop::inline_ptx(bundle, compiler); });
      },
      "bundle"_a, "compiler"_a.none());
  module.def("format_of", [](const nb::bytes& code) { return to_string(recognise(view_of(code))); });
}

}  // namespace

void bind_bundle(nb::module_& module) {
  ResultClass<Provider>(module, "Provider", "One specialisation of a CUB primitive, behind a C device function.")
      .field("name", &Provider::name)
      .field("spec", &Provider::spec)
      .field("symbol", &Provider::symbol)
      .field("scratch_bytes", &Provider::scratch_bytes)
      .field("scratch_align", &Provider::scratch_align)
      .field("scratch_offset", &Provider::scratch_offset)
      .pickles();
  nb::class_<Bundle>(module, "Bundle")
      .def("__init__", &make_bundle, "specs"_a, "name"_a, "scratch"_a, "pattern"_a, "compiler"_a.none())
      .def(
          "attach",
          [](const Bundle& self, nb::handle request) { return to_python(self.attach(read_request(request))); },
          nb::sig("def attach(self, request: preheat._values.Request, /) -> preheat._values.Request"))
      .def_prop_ro("artifact", [](const Bundle& self) { return self.artifact(); })
      .def_prop_ro("header", &Bundle::header)
      .def_prop_ro("providers", [](const Bundle& self) { return self.providers(); })
      .def_prop_ro("scratch_bytes", &Bundle::scratch_bytes)
      .def_prop_ro("scratch_align", &Bundle::scratch_align)
      .def_prop_ro("block",
                   [](const Bundle& self) { return std::vector{self.block().x, self.block().y, self.block().z}; });
  bind_for_adapters(module);
}

}  // namespace preheat::python
