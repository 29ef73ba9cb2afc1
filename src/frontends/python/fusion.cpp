// Binds `Value`, `Graph` and `Fusion`, which preheat/_graph.py and preheat/_fusion.py wrap.
#include <nanobind/stl/pair.h>

#include "cuda/types/dtypes.hpp"
#include "frontends/python/array_call.hpp"
#include "frontends/python/gil.hpp"
#include "frontends/python/result_class.hpp"
#include "frontends/python/symbolic.hpp"
#include "frontends/python/values.hpp"
#include "kernels/fusion/ops.hpp"
#include "kernels/fusion/scheduler.hpp"

namespace preheat::python {
namespace {

/// Returns the dtype and the shape of each output, for a framework's shape function, whose sizes may be symbols. It
/// checks only what those need; the real call checks the rest.
std::vector<std::pair<std::string_view, SymbolicShape>> fusion_outputs(const Fusion& fusion,
                                                                       const std::vector<std::string>& dtypes,
                                                                       const std::vector<SymbolicShape>& shapes,
                                                                       nb::handle apply) {
  using Kind = ops::SizeExpr::Kind;
  // The outputs' dtypes do not depend on sizes, so ask for them with small square inputs.
  static constexpr std::array<std::int64_t, 2> square{fusion::nvfp4_block_size, fusion::nvfp4_block_size};
  std::vector<FusionInput> squares(dtypes.size());
  std::ranges::transform(dtypes, squares.begin(),
                         [&](const std::string& dtype) { return ArrayView{nullptr, dtype_or_opaque(dtype), square}; });
  const std::vector<ArrayType> types = fusion.output_types(squares);
  const auto form = std::get<fusion::LoweredGraph>(fusion::lower(fusion.graph()));
  const auto operand = [&](const fusion::InputRef& use) {
    SymbolicShape shape = shapes.at(use.input);
    if (shape.size() < 2)
      reject("{} has {} dimensions; a matmul's operand has two or more", fusion.graph().inputs()[use.input],
             shape.size());
    if (use.transposed) std::iter_swap(shape.rbegin(), shape.rbegin() + 1);
    return shape;
  };
  const SizeAlgebra algebra(apply);
  const auto [a, b] = std::pair(operand(form.a), operand(form.b));
  if (!algebra.equate(a.back(), b.rbegin()[1]))
    reject("the matmul's operands differ in K: {} and {}", text_of(a.back()), text_of(b.rbegin()[1]));
  SymbolicShape batch((a.size() > b.size() ? a : b).begin(), (a.size() > b.size() ? a : b).end() - 2);
  for (std::size_t i = 3; i <= std::min(a.size(), b.size()); ++i)
    batch[batch.size() + 2 - i] = algebra.broadcast(a[a.size() - i], b[b.size() - i]);
  const auto by = [&](Kind kind, const nb::object& size, std::int64_t number) {
    return algebra.apply(kind, size, SizeAlgebra::number(number));
  };

  std::vector<std::pair<std::string_view, SymbolicShape>> outputs;
  for (std::size_t i = 0; i < types.size(); ++i) {
    SymbolicShape& shape = outputs.emplace_back(to_string(types[i].dtype), batch).second;
    const fusion::Encoding encoding = form.outputs[i].encoding;
    const nb::object columns =
        encoding == fusion::Encoding::plain ? b.back() : by(Kind::floor_divide, b.back(), values_per_element(encoding));
    if (encoding != fusion::Encoding::nvfp4_blocked_scales) {
      shape.insert(shape.end(), {a.rbegin()[1], columns});
    } else {
      // The blocked layout is flat. It has 512 scales for each tile of 128 rows by 4 columns.
      shape.push_back(by(
          Kind::multiply,
          algebra.apply(Kind::multiply, by(Kind::ceil_divide, a.rbegin()[1], 128), by(Kind::ceil_divide, columns, 4)),
          512));
    }
  }
  return outputs;
}

void make_fusion(Fusion* self, const Graph& graph, const std::string& arch, const std::vector<std::string>& enable,
                 const std::vector<std::string>& disable, const std::optional<std::string>& force,
                 const std::string& schedule, bool fast_accumulation, nb::handle compiler) {
  FusionOptions options{.arch = arch, .schedule = schedule, .fast_accumulation = fast_accumulation};
  for (const std::string& name : enable) options.enable.push_back(fusion::parse_executor(name, "enable"));
  for (const std::string& name : disable) options.disable.push_back(fusion::parse_executor(name, "disable"));
  if (force) options.force = fusion::parse_executor(*force, "force");
  new (self) Fusion(graph, std::move(options), read_compiler(compiler));
}

Objects run_fusion(const Fusion& fusion, const Objects& inputs, nb::handle out, nb::handle stream,
                   nb::handle allocate) {
  ArrayCall call(fusion.graph().inputs(), inputs, stream, false);
  Objects outputs = call.take_outputs(out, allocate, [&] { return fusion.output_types(call.inputs); });
  call_blocking([&] {
    call.launch([&](CUstream on) { fusion.run(call.inputs, call.outputs, on); });
    return true;
  });
  return outputs;
}

Tuning tune_fusion(const Fusion& fusion, const Objects& inputs, nb::handle out, nb::handle stream, nb::handle allocate,
                   bool again) {
  ArrayCall call(fusion.graph().inputs(), inputs, stream, false);
  call.take_outputs(out, allocate, [&] { return fusion.output_types(call.inputs); });
  return call_blocking([&] {
    std::optional<Tuning> tuning;
    call.launch([&](CUstream on) { tuning = fusion.tune(call.inputs, call.outputs, on, {.again = again}); });
    return std::move(tuning).value();  // NOLINT(bugprone-unchecked-optional-access): it is launched once
  });
}

/// Calls a method that launches nothing, so its inputs may be only described and its outputs may be left out.
template <auto Method>
auto ask_fusion(const Fusion& fusion, const Objects& inputs, nb::handle out) {
  ArrayCall call(fusion.graph().inputs(), inputs, nb::none(), true);
  call.take_outputs(out);
  return call_blocking([&] { return (fusion.*Method)(call.inputs, call.outputs); });
}

void bind_graph(nb::module_& module) {
  nb::class_<Value>(module, "Value").def(nb::init<double>()).def_static("input", &Value::input);
  module.def("call", [](std::string_view function, const std::vector<Value>& arguments) {
    return fusion::call(function, arguments);
  });
  module.def("cast", [](const Value& value, std::string_view name) {
    const std::optional<Dtype> dtype = find_dtype_by_any_name(name);
    if (!dtype) reject("cannot cast to {}; expected {}", name, fusion::element_types);
    return cast(value, *dtype);
  });
  nb::class_<Graph>(module, "Graph")
      .def(nb::init<const std::vector<Value>&, const std::vector<Value>&>())
      .def_static("parse", &Graph::parse)
      .def_prop_ro("inputs", &Graph::inputs)
      .def_prop_ro("output_count", &Graph::output_count)
      .def_prop_ro("key", &Graph::key)
      .def("__str__", [](const Graph& self) { return to_string(self); });
}

}  // namespace

void bind_fusion(nb::module_& module) {
  bind_graph(module);
  ResultClass<FusionPlan>(module, "FusionPlan",
                          "The executor that takes some inputs, and the reason of each that does not.")
      .computed("executor",
                [](const FusionPlan& self) {
                  return self.executor ? std::optional(to_string(*self.executor)) : std::nullopt;
                })
      .field("schedule", &FusionPlan::schedule)
      .computed("reasons",
                [](const FusionPlan& self) {
                  std::map<std::string_view, std::string> reasons;
                  for (const auto& [executor, reason] : self.reasons) reasons[to_string(executor)] = reason;
                  return reasons;
                })
      .bound()
      .def("__str__", [](const FusionPlan& self) { return to_string(self); });
  nb::class_<Fusion>(module, "Fusion")
      .def("__init__", &make_fusion, "graph"_a, "arch"_a, "enable"_a, "disable"_a, "force"_a.none(), "schedule"_a,
           "fast_accumulation"_a, "compiler"_a.none())
      .def("run", &run_fusion, "inputs"_a, "out"_a.none(), "stream"_a.none(), "allocate"_a)
      .def("tune", &tune_fusion, "inputs"_a, "out"_a.none(), "stream"_a.none(), "allocate"_a, "again"_a)
      .def("explain", &ask_fusion<&Fusion::explain>, "inputs"_a, "out"_a.none())
      .def("compile", &ask_fusion<&Fusion::compile>, "inputs"_a, "out"_a.none())
      .def("symbolic", &fusion_outputs)
      .def("compile_all", [](const Fusion& self, const Objects& inputs) {
        const ArrayCall call(self.graph().inputs(), inputs, nb::none(), true);
        return call_blocking([&] { return self.compile_all(call.inputs); });
      });
}

}  // namespace preheat::python
