// Binds `Artifact` and the other values that the library returns. Users see these directly, with no Python wrapper.
#include <array>

#include "cache/artifact/record_format.hpp"
#include "frontends/python/gil.hpp"
#include "frontends/python/result_class.hpp"
#include "frontends/python/values.hpp"

namespace preheat::python {
namespace {

std::string_view kind_name(TypeKind kind) {
  constexpr std::array names{"none",           "boolean",     "signed_integer", "unsigned_integer",
                             "floating_point", "enumeration", "pointer",        "other"};
  return names.at(static_cast<std::size_t>(kind));
}

nb::int_ to_int(const Fact& fact) {
  return fact.negative ? nb::int_(static_cast<std::int64_t>(fact.bits)) : nb::int_(fact.bits);
}

void bind_record(nb::module_& module) {
  ResultClass<Record>(module, "Record", "How a result came about, and where the time went.")
      .field("origin", &Record::origin)
      .field("compiler", &Record::compiler)
      .field("cache_reason", &Record::cache_reason)
      .computed("pch", [](const Record& self) { return self.pch ? std::optional(to_string(*self.pch)) : std::nullopt; })
      .field("pch_reason", &Record::pch_reason)
      .field("pch_bytes", &Record::pch_bytes)
      .field("ms", &Record::ms)
      .field("backend_reason", &Record::backend_reason)
      .bound()
      .def("__getstate__", [](const Record& self) { return to_bytes(encode_record(self)); })
      .def("__setstate__",
           [](Record& self, const nb::bytes& state) { new (&self) Record(decode_record(view_of(state))); });
}

void bind_symbols(nb::module_& module) {
  ResultClass<Parameter>(module, "Parameter", "A kernel's parameter, as the compiler saw it.")
      .field("name", &Parameter::name)
      .field("type", &Parameter::type)
      .computed("kind", [](const Parameter& self) { return kind_name(self.kind); })
      .field("size", &Parameter::size)
      .computed("pointee_kind", [](const Parameter& self) { return kind_name(self.pointee_kind); })
      .field("pointee_size", &Parameter::pointee_size)
      .field("pointee_const", &Parameter::pointee_const)
      .stored(&Parameter::kind)
      .stored(&Parameter::pointee_kind)
      .pickles();
  ResultClass<Symbol>(module, "Symbol", "What an expression in `Request.kernels` turned out to be.")
      .field("name", &Symbol::name)
      .field("is_kernel", &Symbol::is_kernel)
      .field("parameters", &Symbol::parameters)
      .pickles();
}

void bind_artifact(nb::module_& module) {
  nb::class_<Artifact>(module, "Artifact", "The immutable result of a request. It pickles.")
      .def_prop_ro(
          "code", [](const Artifact& self) { return to_bytes(self.code()); },
          "The cubin, the PTX text, the LTO-IR or the shared library.")
      .def_prop_ro("emit", [](const Artifact& self) { return to_string(self.emit()); })
      .def_prop_ro("arch", &Artifact::arch)
      .def_prop_ro("cuda_version", &Artifact::cuda_version, "As 1000 * major + 10 * minor.")
      .def_prop_ro(
          "kernels", [](const Artifact& self) { return self.kernels(); },
          "Each expression of `Request.kernels`, and its symbol.")
      .def_prop_ro(
          "facts",
          [](const Artifact& self) {
            std::map<std::string, nb::int_> facts;
            for (const auto& [expression, fact] : self.facts()) facts.emplace(expression, to_int(fact));
            return facts;
          },
          "Each expression of `Request.facts`, and its value.")
      .def_prop_ro(
          "log", [](const Artifact& self) { return to_str(self.log()); }, "The compiler's warnings.")
      .def_prop_ro("record", [](const Artifact& self) { return self.record(); })
      .def(
          "save", [](const Artifact& self, nb::handle path) { self.save(read_path(path, "path")); }, "path"_a,
          nb::sig("def save(self, path: str | os.PathLike[str]) -> None"),
          "Writes `code` to a file, which appears whole or not at all.")
      .def("to_bytes", [](const Artifact& self) { return to_bytes(self.to_bytes()); })
      .def_static(
          "from_bytes", [](const nb::bytes& bytes) { return Artifact::from_bytes(view_of(bytes)); }, "data"_a)
      .def("__getstate__", [](const Artifact& self) { return to_bytes(self.to_bytes()); })
      .def("__setstate__",
           [](Artifact& self, const nb::bytes& state) { new (&self) Artifact(Artifact::from_bytes(view_of(state))); })
      .def("__repr__", [](const Artifact& self) {
        return fmt::format("<Artifact: {} for {}, {} bytes, from {}>", to_string(self.emit()), self.arch(),
                           self.code().size(), to_string(self.record().origin));
      });
}

void bind_inspection(nb::module_& module) {
  ResultClass<KernelReport>(module, "KernelReport", "A kernel, as its code shows it. What that does not tell is None.")
      .field("symbol", &KernelReport::symbol)
      .field("name", &KernelReport::name)
      .field("arch", &KernelReport::arch)
      .field("parameters", &KernelReport::parameters)
      .field("registers", &KernelReport::registers)
      .field("spills", &KernelReport::spills)
      .field("stack_bytes", &KernelReport::stack_bytes)
      .field("shared_bytes", &KernelReport::shared_bytes)
      .pickles();
  ResultClass<Inspection>(module, "Inspection", "What `inspect` found.")
      .field("kind", &Inspection::kind)
      .field("bytes", &Inspection::bytes)
      .field("arch", &Inspection::arch)
      .field("ptx_isa", &Inspection::ptx_isa)
      .field("cuda_version", &Inspection::cuda_version)
      .field("members", &Inspection::members)
      .field("kernels", &Inspection::kernels)
      .pickles();
  module.def(
      "inspect",
      [](nb::handle code) {
        return nb::isinstance<Artifact>(code) ? inspect(nb::cast<const Artifact&>(code))
                                              : inspect(read_bytes(code, "code"));
      },
      "code"_a, nb::sig("def inspect(code: Artifact | bytes | str) -> Inspection"),
      "The kernels of an artifact or of any code, with their parameters and resources.");
}

void bind_counters(nb::module_& module) {
  ResultClass<Counters>(module, "Counters", "Totals for this process, over all compilers.")
      .field("requests", &Counters::requests)
      .field("failures", &Counters::failures)
      .field("compiles", &Counters::compiles)
      .field("memory_hits", &Counters::memory_hits)
      .field("disk_hits", &Counters::disk_hits)
      .field("remote_hits", &Counters::remote_hits)
      .field("pack_hits", &Counters::pack_hits)
      .field("cache_stores", &Counters::cache_stores)
      .field("cache_damaged", &Counters::cache_damaged)
      .field("cache_evictions", &Counters::cache_evictions)
      .field("cache_write_failures", &Counters::cache_write_failures)
      .field("remote_uploads", &Counters::remote_uploads)
      .field("remote_failures", &Counters::remote_failures)
      .field("pch_hits", &Counters::pch_hits)
      .field("pch_creations", &Counters::pch_creations)
      .field("pch_fallbacks", &Counters::pch_fallbacks)
      .field("pch_evictions", &Counters::pch_evictions)
      .field("workers_started", &Counters::workers_started)
      .field("worker_crashes", &Counters::worker_crashes)
      .field("modules_loaded", &Counters::modules_loaded)
      .pickles();
  module.def("counters", &counters, "This process's totals so far.");
}

}  // namespace

void bind_results(nb::module_& module) {
  bind_record(module);
  bind_symbols(module);
  bind_artifact(module);
  bind_inspection(module);
  bind_counters(module);
}

}  // namespace preheat::python
