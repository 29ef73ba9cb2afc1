// What `preheat.accelerate` stands on.
#include <nanobind/stl/pair.h>

#include "frontends/python/binding.hpp"
#include "frontends/shim/run.hpp"

namespace preheat::python {

void bind_shim(nb::module_& module) {
  // Paths and variables need not be UTF-8.
  nb::class_<shim::Run>(module, "Run")
      .def(nb::init<>())
      .def("variables",
           [](const shim::Run& self) {
             std::map<std::string, nb::bytes> variables;
             for (const auto& [name, value] : self.variables()) variables.emplace(name, to_bytes(value));
             return variables;
           })
      .def("join",
           [](const shim::Run& self) {
             std::vector<nb::bytes> paths;
             for (const std::string& path : self.join()) paths.push_back(to_bytes(path));
             return paths;
           })
      .def("summary", [](const shim::Run& self) {
        const shim::Summary summary = self.summary();
        std::vector<nb::str> warnings;
        warnings.reserve(summary.warnings.size());
        for (const std::string& warning : summary.warnings) warnings.push_back(to_str(warning));
        return std::pair(to_str(summary.describe()), warnings);
      });
}

}  // namespace preheat::python
