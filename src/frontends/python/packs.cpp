// Binds `Pack`, `PackScope` and `PackCapture`, which preheat/_packs.py wraps.
#include "frontends/python/gil.hpp"
#include "frontends/python/result_class.hpp"
#include "frontends/python/values.hpp"
#include "util/config.hpp"

namespace preheat::python {

void bind_packs(nb::module_& module) {
  ResultClass<PackEntry>(module, "PackEntry", "One build of one request in a pack.")
      .field("key", &PackEntry::key)
      .field("file", &PackEntry::file)
      .field("kernels", &PackEntry::kernels)
      .field("defines", &PackEntry::defines)
      .field("arch", &PackEntry::arch)
      .field("emit", &PackEntry::emit)
      .field("cuda_version", &PackEntry::cuda_version)
      .pickles();
  nb::class_<Pack>(module, "Pack")
      .def_static("open",
                  [](nb::handle given) {
                    const auto path = read_path(given, "path");
                    return call_blocking([&] { return Pack::open(path); });
                  })
      .def_static("from_memory",
                  [](nb::handle data, const std::string& name) {
                    const auto copy = std::make_shared<const std::string>(read_bytes(data, "data"));
                    return Pack::from_memory(std::as_bytes(std::span(*copy)), name, copy);
                  })
      .def("entries", [](const Pack& self) { return call_blocking([&] { return self.entries(); }); })
      .def("kernel",
           [](const Pack& self, std::string_view expression, nb::handle file, nb::handle defines,
              const std::string& key, const std::string& arch) {
             const PackQuery query{read_path(file, "file"), read_defines(defines, "defines"), key, arch};
             return call_blocking([&] { return self.kernel(expression, query); });
           })
      .def("load_all", [](const Pack& self) { return call_blocking([&] { return self.load_all(); }); });
  nb::class_<PackScope>(module, "PackScope")
      .def("__init__", [](PackScope* self, const Pack& pack, std::string_view mode) {
        new (self) PackScope(pack, parse_pack_mode(mode, "mode"));
      });
  nb::class_<PackCapture>(module, "PackCapture")
      .def("__init__", [](PackCapture* self, nb::handle path) { new (self) PackCapture(read_path(path, "path")); })
      .def("finish", [](PackCapture& self) { return call_blocking([&] { return self.finish(); }); });
}

}  // namespace preheat::python
