// Binds `Operator`, which preheat/_operator.py wraps, and what the adapters for PyTorch and TensorRT need of one.
#include "frontends/python/array_call.hpp"
#include "frontends/python/gil.hpp"
#include "frontends/python/result_class.hpp"
#include "frontends/python/symbolic.hpp"
#include "frontends/python/values.hpp"
#include "kernels/ops/contents.hpp"

namespace preheat::python {
namespace {

/// The counterpart of `OperatorLaunch` for inputs whose sizes may be a framework's symbols.
struct SymbolicLaunch {
  std::string entry;
  std::string ptx;
  std::vector<std::int64_t> block;
  SymbolicShape grid;
  nb::object shared_bytes;
  SymbolicShape extras;
  std::vector<std::string_view> output_dtypes;
  std::vector<SymbolicShape> output_shapes;
};

/// Symbolic inputs, with the interface that the templates of kernels/ops use to check shapes and evaluate sizes. So the
/// same code plans a real launch and a symbolic one.
struct SymbolicInputs : SizeAlgebra {
  [[nodiscard]] std::span<const Size> shape(std::size_t input) const { return shapes.at(input); }
  [[nodiscard]] Dtype dtype(std::size_t index) const {
    return op.declaration.parameters[index].dtype.value_or(variant.dtype);
  }
  [[nodiscard]] std::int64_t item_size(std::size_t index) const { return size_of(dtype(index)); }
  void check_dimension(std::size_t input, std::size_t axis, const Size& found, const Size& wanted) const {
    if (equate(found, wanted)) return;
    reject("dimension {} of '{}' of {} is {}, and must be {}", axis, op.declaration.inputs[input], op.spec.name,
           text_of(found), text_of(wanted));
  }

  const Operator::Contents& op;
  const Operator::Contents::Variant& variant;
  const std::vector<SymbolicShape>& shapes;
};

std::vector<std::int64_t> to_list(Dim3 extent) { return {extent.x, extent.y, extent.z}; }

SymbolicLaunch plan_symbolically(const Operator& self, const std::vector<std::string>& dtypes,
                                 const std::vector<SymbolicShape>& shapes, nb::handle apply) {
  const Operator::Contents& op = contents_of(self);
  const auto& variant = op.variant_for(dtypes.size(), [&](std::size_t i) { return dtype_or_opaque(dtypes[i]); });
  const SymbolicInputs given{SizeAlgebra(apply), op, variant, shapes};
  ops::check_shapes(op, given);
  const ops::Declaration& declaration = op.declaration;
  SymbolicLaunch launch{variant.ptx_info.entry,
                        variant.kernel.artifact().code(),
                        to_list(op.spec.block),
                        {},
                        evaluate(declaration.shared_bytes, given),
                        {},
                        {},
                        {}};
  for (const ops::SizeExpr& size : declaration.grid) launch.grid.push_back(evaluate(size, given));
  for (std::size_t i = dtypes.size(); i < declaration.parameters.size(); ++i) {
    const ops::DeclaredParameter& declared = declaration.parameters[i];
    SymbolicShape& sizes = declared.is_pointer() ? launch.output_shapes.emplace_back() : launch.extras;
    for_each_size(declaration, declared, given, [&](const nb::object& size) { sizes.push_back(size); });
    if (declared.is_pointer()) launch.output_dtypes.push_back(to_string(given.dtype(i)));
  }
  return launch;
}

std::vector<ArrayView> only_arrays(const ArrayCall& call, const Operator& op) {
  std::vector<ArrayView> arrays;
  for (const FusionInput& input : call.inputs) {
    const auto* array = std::get_if<ArrayView>(&input);
    if (array == nullptr) reject("{} is a number; an operator's inputs are arrays", op.inputs().at(arrays.size()));
    arrays.push_back(*array);
  }
  return arrays;
}

Objects run_operator(const Operator& op, const Objects& objects, nb::handle out, nb::handle stream,
                     nb::handle allocate) {
  ArrayCall call(op.inputs(), objects, stream, false);
  const std::vector<ArrayView> inputs = only_arrays(call, op);
  Objects outputs = call.take_outputs(out, allocate, [&] { return op.output_types(inputs); });
  const ReleaseGil released;
  call.launch([&](CUstream on) { op.run(inputs, call.outputs, on); });
  return outputs;
}

void make_spec(OperatorSpec* self, std::string name, std::string signature, const std::vector<std::string>& dtypes,
               std::map<std::string, std::string> constants, std::string grid, nb::handle block,
               std::string shared_bytes, int alignment, std::string arch, std::string driver) {
  OperatorSpec spec{std::move(name),
                    std::move(signature),
                    {},
                    std::move(constants),
                    std::move(grid),
                    read_extents(block, "block"),
                    std::move(shared_bytes),
                    alignment,
                    std::move(arch),
                    std::move(driver)};
  for (const std::string& dtype : dtypes) {
    if (spec.dtypes.emplace_back(dtype_or_opaque(dtype)) == Dtype::opaque)
      reject("'{}' among the dtypes is no dtype; expected one such as float32 or bf16", dtype);
  }
  new (self) OperatorSpec(std::move(spec));
}

/// `compile` and `key` are Python functions, which the library calls on this thread while the GIL is released.
Operator from_producer(const OperatorSpec& spec, std::vector<std::string> parameters,
                       std::vector<std::string> constants, nb::handle compile, nb::handle key, nb::handle given) {
  const auto asking = [](nb::handle function) {
    return [function](const OperatorVariant& variant) {
      const AcquireGil acquired;
      return read_bytes(function(OperatorVariant(variant)), "what the producer gives");
    };
  };
  const OperatorProducer producer{std::move(parameters), std::move(constants), asking(compile), asking(key)};
  const Compiler compiler = read_compiler(given);
  return call_blocking([&] { return Operator::from_producer(spec, producer, compiler); });
}

void bind_operator_values(nb::module_& module) {
  nb::class_<OperatorSpec>(module, "OperatorSpec")
      .def("__init__", &make_spec)
      .def_prop_ro("block", [](const OperatorSpec& self) { return to_list(self.block); })
      .def_ro("alignment", &OperatorSpec::alignment);
  using Declared = OperatorVariant::Parameter;
  ResultClass<Declared>(module, "OperatorParameter", "")
      .field("name", &Declared::name)
      .field("dtype", &Declared::dtype)
      .field("is_pointer", &Declared::is_pointer);
  ResultClass<OperatorVariant>(module, "OperatorVariant", "")
      .field("parameters", &OperatorVariant::parameters)
      .field("arch", &OperatorVariant::arch)
      .field("ptx_isa", &OperatorVariant::ptx_isa);
  ResultClass<ArrayType>(module, "ArrayType", "The dtype and the shape of an output.")
      .field("dtype", &ArrayType::dtype)
      .field("shape", &ArrayType::shape);
  ResultClass<OperatorLaunch>(module, "OperatorLaunch", "The kernel gets the inputs, then `extras`, then the outputs.")
      .field("entry", &OperatorLaunch::entry)
      .computed("grid", [](const OperatorLaunch& self) { return to_list(self.grid); })
      .computed("block", [](const OperatorLaunch& self) { return to_list(self.block); })
      .field("shared_bytes", &OperatorLaunch::shared_bytes)
      .field("extras", &OperatorLaunch::extras)
      .field("outputs", &OperatorLaunch::outputs)
      .bound()
      .def_prop_ro("ptx", [](const OperatorLaunch& self) { return to_str(self.ptx); });
  nb::class_<SymbolicLaunch>(module, "SymbolicLaunch")
      .def_ro("entry", &SymbolicLaunch::entry)
      .def_prop_ro("ptx", [](const SymbolicLaunch& self) { return to_str(self.ptx); })
      .def_ro("block", &SymbolicLaunch::block)
      .def_ro("grid", &SymbolicLaunch::grid)
      .def_ro("shared_bytes", &SymbolicLaunch::shared_bytes)
      .def_ro("extras", &SymbolicLaunch::extras)
      .def_ro("output_dtypes", &SymbolicLaunch::output_dtypes)
      .def_ro("output_shapes", &SymbolicLaunch::output_shapes);
}

}  // namespace

void bind_operator(nb::module_& module) {
  bind_operator_values(module);
  nb::class_<Operator>(module, "Operator")
      .def_static(
          "from_cuda",
          [](const OperatorSpec& spec, nb::handle pattern, nb::handle given) {
            const auto [request, compiler] = std::pair(read_request(pattern), read_compiler(given));
            return call_blocking([&] { return Operator::from_cuda(spec, request, compiler); });
          },
          "spec"_a, "request"_a, "compiler"_a.none())
      .def_static(
          "from_ptx",
          [](const OperatorSpec& spec, nb::handle texts, nb::handle given) {
            std::vector<std::string> ptx;
            for (const nb::handle text : texts) ptx.push_back(read_bytes(text, "the PTX"));
            const Compiler compiler = read_compiler(given);
            return call_blocking([&] { return Operator::from_ptx(spec, ptx, compiler); });
          },
          "spec"_a, "ptx"_a, "compiler"_a.none())
      .def_static("from_producer", &from_producer, "spec"_a, "parameters"_a, "constants"_a, "compile"_a, "key"_a,
                  "compiler"_a.none())
      .def_static("load", [](nb::handle path) { return Operator::load(read_path(path, "the path")); })
      .def_static("from_bytes", [](const nb::bytes& bytes) { return Operator::from_bytes(view_of(bytes)); })
      .def("save", [](const Operator& self, nb::handle path) { self.save(read_path(path, "the path")); })
      .def("to_bytes", [](const Operator& self) { return to_bytes(self.to_bytes()); })
      .def("run", &run_operator, "inputs"_a, "out"_a.none(), "stream"_a.none(), "allocate"_a)
      .def("plan",
           [](const Operator& self, const Objects& inputs) {
             return self.plan(only_arrays(ArrayCall(self.inputs(), inputs, nb::none(), true), self));
           })
      .def("symbolic", &plan_symbolically)
      .def_prop_ro("name", [](const Operator& self) { return self.spec().name; })
      .def_prop_ro("signature", [](const Operator& self) { return self.spec().signature; })
      .def_prop_ro("arch", [](const Operator& self) { return self.spec().arch; })
      .def_prop_ro("alignment", [](const Operator& self) { return self.spec().alignment; })
      .def_prop_ro("inputs", &Operator::inputs)
      .def_prop_ro("outputs", &Operator::outputs);
}

}  // namespace preheat::python
