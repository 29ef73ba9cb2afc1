// From CUDA C++, from PTX and from other languages: each gives PTX, and one way leads on from there.
#include "kernels/ops/front_ends.hpp"

#include <algorithm>

#include "compile/internal_compiler.hpp"
#include "cuda/binary/ptx.hpp"
#include "cuda/driver/arrays.hpp"
#include "cuda/toolchain/image_choice.hpp"
#include "kernels/ops/contents.hpp"
#include "util/fields.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"
#include "util/text.hpp"

namespace preheat {
namespace {

/// An operator on its way, and the machine that it is made for.
class Assembly {
 public:
  Assembly(OperatorSpec given, const Compiler& compiler)
      : spec(std::move(given)), declaration(spec), compiler_(compiler) {
    try {
      gpu_ = InternalCompiler(compiler).gpu();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::invalid_argument && error.kind() != ErrorKind::driver) throw;
    }
    driver = !spec.driver.empty() ? ops::parse_driver(spec.driver) : gpu_ ? gpu_->driver_version : 0;
  }

  /// For a compiler, which must be told.
  void choose_target(const std::string& otherwise = {}) {
    spec.arch = single_target(spec.arch.empty() ? otherwise : spec.arch);
    if (spec.arch.empty()) spec.arch = compiler_.default_arch();
  }

  [[nodiscard]] bool is_too_new(std::string_view ptx) const {
    return driver != 0 && ptx_isa(ptx) > ptx_isa_of_cuda(driver);
  }

  /// `names` are those of the kernel's run-time parameters. An empty one is not known.
  void check_names(const std::vector<std::string>& names) const {
    const std::vector<ops::Declared>& declared = declaration.parameters;
    for (std::size_t i = 0; i < std::max(names.size(), declared.size()); ++i) {
      if (i >= names.size())
        reject("the signature has '{}', and the kernel has only {} parameters", declared[i].name, names.size());
      if (i >= declared.size()) reject("the signature lacks the kernel's parameter {} ('{}')", i + 1, names[i]);
      if (!names[i].empty() && names[i] != declared[i].name)
        reject("parameter {} is '{}' in the signature, and '{}' in the kernel", i + 1, declared[i].name, names[i]);
    }
  }

  /// `remedy` is for PTX that is too new.
  Operator finish(std::vector<std::string> ptx, std::string_view remedy) {
    const auto contents = std::make_shared<Operator::Contents>(spec, declaration, std::move(ptx));
    for (const Operator::Contents::Variant& variant : contents->variants)
      ops::check_isa(variant.checked.isa, driver, remedy);
    for (const Operator::Contents::Variant& variant : contents->variants) {
      loaded = gpu_ && ImageKind{variant.checked.target, Emit::ptx}.runs_on(gpu_->capability);
      if (loaded) {
        variant.kernel.load();
      } else {
        assemble(variant);
      }
    }
    return Operator(contents);
  }

  OperatorSpec spec;
  ops::Declaration declaration;
  int driver = 0;
  bool loaded = false;

 private:
  /// With no GPU to load it, the assembler judges the instructions, if there is one that reads this PTX.
  void assemble(const Operator::Contents::Variant& variant) const {
    try {
      const InternalCompiler compiler(compiler_);
      if (variant.checked.isa > ptx_isa_of_cuda(compiler.cuda_version())) return;
      const Request request{.source = variant.kernel.artifact().code(),
                            .name = "operator.ptx",
                            .options = {.arch = variant.checked.target.real()}};
      compiler.check_compiles(request);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::toolchain) throw;
    }
  }

  const Compiler& compiler_;
  std::optional<GpuFacts> gpu_;
};

constexpr std::string_view remedy_for_ptx = "have its compiler emit an older ISA";

/// With T and the constants put into the kernel's name.
Request instantiate(Request request, const OperatorSpec& spec, Dtype dtype) {
  if (request.kernels.size() != 1)
    reject("an operator has one kernel, and the request names {}", request.kernels.size());
  std::map<std::string, std::string> values = spec.constants;
  if (dtype != Dtype::opaque) values["T"] = cuda_type(dtype);
  const std::string pattern = std::exchange(request.kernels[0], {});
  std::size_t done = 0;
  for_each_identifier(pattern, [&](std::string_view name) {
    const auto value = values.find(std::string(name));
    if (value == values.end()) return;
    const auto at = static_cast<std::size_t>(name.data() - pattern.data());
    request.kernels[0] += pattern.substr(done, at - done) + value->second;
    done = at + name.size();
  });
  request.kernels[0] += pattern.substr(done);
  for (const auto& value : values) {
    if (has_identifier(pattern, value.first) || (value.first == "T" && spec.dtypes.size() == 1)) continue;
    reject("'{}' is not among the template arguments in the kernel's name, '{}'", value.first, pattern);
  }
  request.options.lto = request.options.lto || !request.inputs.empty();  // No other link gives PTX.
  request.options.arch = spec.arch;
  request.emit = Emit::ptx;
  return request;
}

void check_types(const Assembly& assembly, const Symbol& symbol, Dtype dtype) {
  std::vector<std::string> names(symbol.parameters.size());
  std::ranges::transform(symbol.parameters, names.begin(), &Parameter::name);
  assembly.check_names(names);
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Parameter& parameter = symbol.parameters[i];
    const ops::Declared& declared = assembly.declaration.parameters[i];
    const Dtype wanted = declared.dtype.value_or(dtype);
    const Dtype found = pointee_dtype(parameter);
    const bool fits = declared.is_pointer()
                          ? parameter.kind == TypeKind::pointer && (found == wanted || found == Dtype::opaque)
                          : parameter.kind != TypeKind::pointer;
    if (!fits)
      reject("'{}' is {}{} in the signature, and {} in the kernel", declared.name, declared.is_pointer() ? "*" : "",
             short_name(wanted), parameter.type);
    if (declared.role == ops::Declared::Role::output && parameter.pointee_const)
      reject("'{}' is an output in the signature, and {} in the kernel", declared.name, parameter.type);
    // PTX does not show that a float4 is read whole.
    const std::uint32_t needed = ArrayRule(parameter).alignment();
    if (needed > std::max(size_of(wanted), static_cast<std::uint32_t>(assembly.spec.alignment)))
      reject("'{}' is {} in the kernel, which needs an alignment of {}; state that if callers keep to it",
             declared.name, parameter.type, needed);
  }
}

std::vector<std::string> compile_variants(const Assembly& assembly, const Request& pattern, const Compiler& compiler) {
  const std::vector<Dtype>& dtypes = assembly.declaration.dtypes;
  std::vector<Request> requests(dtypes.size());
  std::ranges::transform(dtypes, requests.begin(),
                         [&](Dtype dtype) { return instantiate(pattern, assembly.spec, dtype); });
  const std::vector<Job> jobs = compiler.submit_all(requests);
  std::vector<std::string> ptx;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    const Artifact artifact = jobs[i].get();
    check_types(assembly, artifact.kernels().at(requests[i].kernels[0]), dtypes[i]);
    if (!artifact.log().empty()) compiler.settings().on_warning(artifact.log());
    ptx.push_back(artifact.code());
  }
  return ptx;
}

/// With the newest NVRTC whose PTX that driver loads, if one is installed.
std::optional<Compiler> older_compiler(const Compiler& compiler, int driver) {
  Settings settings = compiler.settings();
  std::optional<Installation> best;
  for (const fs::path& root : search_roots(Config(settings))) {
    for (const Installation& found : installations_under(root)) {
      const bool fits = found.can_compile() && ptx_isa_of_cuda(found.version()) <= ptx_isa_of_cuda(driver);
      if (fits && (!best || found.version() > best->version())) best = found;
    }
  }
  if (!best) return std::nullopt;
  settings.pack_mode = PackMode::off;  // A pack would give the same PTX again.
  return InternalCompiler::with_nvrtc(settings, {best->version()});
}

void check_constants(const OperatorSpec& spec, const std::vector<std::string>& wanted) {
  for (const std::string& name : wanted) {
    if (!spec.constants.contains(name))
      reject("the kernel's compile-time parameter '{}' is not among the constants", name);
  }
  for (const auto& constant : spec.constants) {
    if (std::ranges::count(wanted, constant.first) == 0)
      reject("the constant '{}' is no compile-time parameter of the kernel", constant.first);
  }
}

std::string produce(const OperatorProducer& producer, const OperatorVariant& variant, const Assembly& assembly,
                    const Compiler& compiler) {
  const std::string own = producer.key ? producer.key(variant) : "";
  if (own.empty()) return producer.compile(variant);
  const OperatorSpec& spec = assembly.spec;
  Fields key;
  key.add("kernel", own).add("target", variant.arch).add("isa", static_cast<std::uint64_t>(variant.ptx_isa));
  key.add("launch", fmt::format("{} {} {} {}", spec.block.x, spec.block.y, spec.block.z, spec.alignment));
  for (const auto& [name, dtype, is_pointer] : variant.parameters)
    key.add("parameter", fmt::format("{} {} {}", name, short_name(dtype), is_pointer));
  for (const auto& [name, value] : spec.constants) key.add("constant", name + "=" + value);
  return InternalCompiler(compiler).produce_ptx(spec.name, variant.arch, key,
                                                [&] { return producer.compile(variant); });
}

}  // namespace

Operator Operator::from_cuda(OperatorSpec spec, const Request& request, const Compiler& compiler) {
  Assembly assembly(std::move(spec), compiler);
  assembly.declaration.complete(assembly.spec);
  assembly.choose_target(request.options.arch);
  std::vector<std::string> ptx = compile_variants(assembly, request, compiler);
  if (assembly.is_too_new(ptx[0])) {
    if (const auto older = older_compiler(compiler, assembly.driver)) ptx = compile_variants(assembly, request, *older);
  }
  return assembly.finish(
      std::move(ptx),
      fmt::format("that needs NVRTC {} or older: install one, and add it to PREHEAT_CUDA_ROOT if it is not found",
                  format_cuda_version(assembly.driver)));
}

Operator Operator::from_ptx(OperatorSpec spec, const std::vector<std::string>& ptx, const Compiler& compiler) {
  Assembly assembly(std::move(spec), compiler);
  assembly.declaration.complete(assembly.spec);
  check_constants(assembly.spec, {});
  std::vector<std::string> texts(ptx.size());
  std::ranges::transform(ptx, texts.begin(),
                         [](const std::string& text) { return is_ptx(text) ? text : decode_text(text, "the PTX"); });
  return assembly.finish(std::move(texts), remedy_for_ptx);
}

Operator Operator::from_producer(OperatorSpec spec, const OperatorProducer& producer, const Compiler& compiler) {
  Assembly assembly(std::move(spec), compiler);
  assembly.declaration.complete(assembly.spec);
  assembly.check_names(producer.parameters);
  check_constants(assembly.spec, producer.constants);
  if (!producer.compile) reject("the producer has no function to compile with");
  assembly.choose_target();
  std::vector<std::string> ptx;
  int isa = 0;  // Once the compiler's own has been too new, the other variants do not try it.
  for (const Dtype dtype : assembly.declaration.dtypes) {
    OperatorVariant variant{.arch = assembly.spec.arch, .ptx_isa = isa};
    for (const ops::Declared& declared : assembly.declaration.parameters)
      variant.parameters.push_back({declared.name, declared.dtype.value_or(dtype), declared.is_pointer()});
    ptx.push_back(produce(producer, variant, assembly, compiler));
    if (isa == 0 && assembly.is_too_new(ptx.back())) {
      variant.ptx_isa = isa = ptx_isa_of_cuda(assembly.driver);
      ptx.back() = produce(producer, variant, assembly, compiler);
    }
    if (const std::string made = check_ptx(ptx.back(), assembly.declaration, dtype).target.real(); made != variant.arch)
      reject("the compiler was asked for {}, and its PTX has .target {}", variant.arch, made);
  }
  return assembly.finish(std::move(ptx), "its compiler was asked for that, and did not keep to it");
}

ops::Verdict ops::check_kernel(const OperatorSpec& spec, std::string ptx, const Compiler& compiler) {
  Assembly assembly(spec, compiler);
  const Operator op = assembly.finish({std::move(ptx)}, remedy_for_ptx);
  return {contents_of(op).variants[0].checked, assembly.driver, assembly.loaded};
}

}  // namespace preheat
