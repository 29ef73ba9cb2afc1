// Binds `shim::Interception`, which `preheat.accelerate` uses to put the NVRTC shim into this process and its children.
#include <nanobind/stl/pair.h>

#include "frontends/python/binding.hpp"
#include "frontends/shim/interception.hpp"

namespace preheat::python {

void bind_shim(nb::module_& module) {
  // Paths and variables need not be UTF-8.
  nb::class_<shim::Interception>(module, "Interception")
      .def(nb::init<>())
      .def("variables",
           [](const shim::Interception& self) {
             std::map<std::string, nb::bytes> variables;
             for (const auto& [name, value] : self.variables()) variables.emplace(name, to_bytes(value));
             return variables;
           })
      .def("intercept_this_process",
           [](const shim::Interception& self) {
             std::vector<nb::bytes> paths;
             for (const std::string& path : self.intercept_this_process()) paths.push_back(to_bytes(path));
             return paths;
           })
      .def("summary", [](const shim::Interception& self) {
        const shim::Summary summary = self.summary();
        std::vector<nb::str> warnings;
        warnings.reserve(summary.warnings.size());
        for (const std::string& warning : summary.warnings) warnings.push_back(to_str(warning));
        return std::pair(to_str(summary.describe()), warnings);
      });
}

}  // namespace preheat::python
