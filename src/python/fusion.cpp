// Graphs and fusions, which classes of the package wrap.
#include <bit>
#include <deque>

#include "fusion/described.hpp"
#include "fusion/ops.hpp"
#include "fusion/scheduler.hpp"
#include "model/dtypes.hpp"
#include "python/operands.hpp"
#include "python/result_class.hpp"
#include "python/values.hpp"
#include "python/waiting.hpp"

namespace preheat::python {
namespace {

using Objects = nb::typed<nb::tuple, nb::object, nb::ellipsis>;

/// Python objects as the inputs and outputs of one call. They must outlive it.
class FusionCall {
 public:
  /// With `may_describe`, an input may be text, such as "bf16[64,64]".
  FusionCall(const Fusion& fusion, const nb::tuple& objects, nb::handle stream, bool may_describe)
      : named_(stream.is_none() ? std::nullopt : std::optional(std::bit_cast<std::uintptr_t>(read_stream(stream)))),
        streams_(named_ ? std::optional(std::bit_cast<CUstream>(*named_)) : std::nullopt) {
    const std::vector<std::string>& names = fusion.graph().inputs();
    inputs.resize(objects.size());
    for (std::size_t i = 0; i < std::min(objects.size(), names.size()); ++i) {
      const nb::handle object = objects[i];
      if (may_describe && nb::isinstance<nb::str>(object)) {
        inputs[i] = described_.emplace_back(names[i], nb::cast<std::string_view>(object)).input();
      } else if (is_array(object)) {
        take(object, names[i], std::get<ArrayView>(inputs[i]));
      } else {
        inputs[i] = read_number(object, names[i]);
      }
    }
    claim_all();
  }

  /// Those that were given; or else, if there is an `allocate`, new ones.
  nb::tuple take_outputs(const Fusion& fusion, nb::handle given, nb::handle allocate) {
    nb::list objects;
    if (!given.is_none()) {
      objects.extend(given);
    } else if (allocate.is_valid()) {
      for (const ArrayType& type : fusion.output_types(inputs))
        objects.append(allocate(arrays_.front().object, to_string(type.dtype), type.shape, named_));
    }
    outputs.resize(objects.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::string name = outputs.size() == 1 ? "the output" : fmt::format("output {}", i + 1);
      if (!is_array(objects[i])) reject("{} is {}; expected an array on a GPU", name, describe_object(objects[i]));
      take(objects[i], name, outputs[i]);
    }
    claim_all();
    return nb::tuple(objects);
  }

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

  /// NumPy's scalars are numbers.
  static bool is_array(nb::handle object) {
    return PyFloat_Check(object.ptr()) == 0 && PyLong_Check(object.ptr()) == 0 && ForeignArray::recognise(object, true);
  }

  static double read_number(nb::handle object, std::string_view name) {
    double number = 0;
    if (!nb::try_cast(object, number))
      reject("{} is {}; expected an array on a GPU, or a number", name, describe_object(object));
    return number;
  }

  template <class Read>
  static void read(Held& held, Read step) {
    reading(held.object, step, [&](const std::string& given) { reject("{} is {}", held.name, given); });
  }

  void take(nb::handle object, const std::string& name, ArrayView& view) {
    Held& held = arrays_.emplace_back(Held{nb::borrow(object), name, &view});
    read(held, [&] { streams_.note(held.array.emplace(object)); });
  }

  void claim_all() {
    for (Held& held : arrays_) {
      if (held.view == nullptr || !held.array) continue;
      if (held.array->awaits_stream()) read(held, [&] { streams_.claim(*held.array); });
      *std::exchange(held.view, nullptr) = held.array->view;
    }
  }

  std::optional<std::uintptr_t> named_;  ///< The stream.
  Streams streams_;
  std::deque<Held> arrays_;
  std::deque<fusion::Described> described_;
};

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
  FusionCall call(fusion, inputs, stream, false);
  Objects outputs = call.take_outputs(fusion, out, allocate);
  waiting([&] {
    call.launch([&](CUstream on) { fusion.run(call.inputs, call.outputs, on); });
    return true;
  });
  return outputs;
}

Tuning tune_fusion(const Fusion& fusion, const Objects& inputs, nb::handle out, nb::handle stream, nb::handle allocate,
                   bool again) {
  FusionCall call(fusion, inputs, stream, false);
  call.take_outputs(fusion, out, allocate);
  return waiting([&] {
    std::optional<Tuning> tuning;
    call.launch([&](CUstream on) { tuning = fusion.tune(call.inputs, call.outputs, on, {.again = again}); });
    return std::move(tuning).value();  // NOLINT(bugprone-unchecked-optional-access): it is launched once
  });
}

/// For what takes inputs that may be only described, and outputs or none.
template <auto Method>
auto ask_fusion(const Fusion& fusion, const Objects& inputs, nb::handle out) {
  FusionCall call(fusion, inputs, nb::none(), true);
  call.take_outputs(fusion, out, {});
  return waiting([&] { return (fusion.*Method)(call.inputs, call.outputs); });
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
      .def("compile_all", [](const Fusion& self, const Objects& inputs) {
        const FusionCall call(self, inputs, nb::none(), true);
        return waiting([&] { return self.compile_all(call.inputs); });
      });
}

}  // namespace preheat::python
