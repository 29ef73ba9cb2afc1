// Each provider is called from a small wrapper kernel, and the wrappers are linked to PTX with LTO, which inlines the
// providers. A wrapper reads its arguments from PTX registers named preheat_inN, and writes its results to
// preheat_outN. Its body is then cut out of the PTX, and surrounded by moves between those registers and the assembly's
// operands.
#include "kernels/coop/inline_ptx.hpp"

#include <algorithm>

#include "cuda/binary/ptx.hpp"
#include "cuda/types/dtypes.hpp"
#include "kernels/coop/render.hpp"
#include "util/fail.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat::coop {
namespace {

/// A class of register: its inline assembly constraint, and its type in PTX and in C++.
struct Register {
  char constraint;
  std::string_view ptx_type;
  std::string_view cxx_type;
};

Register register_for(const Operand& operand) {
  if (operand.role == Role::source || operand.role == Role::target) return {'l', "b64", "unsigned long long"};
  if (operand.dtype == Dtype::float32) return {'f', "f32", "float"};
  if (operand.dtype == Dtype::float64) return {'d', "f64", "double"};
  if (size_of(operand.dtype) <= 2) return {'h', "b16", "unsigned short"};
  return size_of(operand.dtype) == 4 ? Register{'r', "b32", "unsigned"} : Register{'l', "b64", "unsigned long long"};
}

/// Returns a module-level variable or function that `body` refers to, or an empty string if there is none.
std::string_view find_external_symbol(std::string_view ptx, std::string_view body) {
  for (const std::string_view line : split(ptx, '\n')) {
    if (!line.starts_with('.') || (!contains(line, ".align") && !contains(line, ".func"))) continue;
    const std::string_view rest = line.substr(contains(line, ") ") ? line.find(") ") + 1 : 0);  // Skip a return value.
    const std::string_view head = trim(rest.substr(0, rest.find_first_of("[=;(")));
    const std::string_view symbol = head.substr(head.rfind(' ') + 1);
    if (has_identifier(body, symbol)) return symbol;
  }
  return {};
}

/// Generates the wrapper kernel of one provider, and later extracts the inline assembly from its PTX.
class WrapperKernel {
 public:
  explicit WrapperKernel(const Provider& provider) : name_("inline_" + provider.name) {
    const Spec spec(provider.spec);
    std::string arguments;
    for (const Operand& operand : spec.operands()) {
      if (operand.present && operand.dtype == Dtype::opaque)
        reject("{} takes a struct, which CuTe DSL does not support", provider.name);
      if (operand.present) arguments += add(operand) + ", ";
    }
    const std::string scratch = add_input({'r', "b32", "unsigned"});
    source_ = fmt::format(
        "extern \"C\" __device__ {};\nextern \"C\" __global__ void {}() {{\n{}{}({}__cvta_shared_to_generic({} + "
        "{}));\n{}}}\n",
        render_prototype(spec, provider.symbol), name_, before_, provider.symbol, arguments, scratch,
        provider.scratch_offset, after_);
  }

  [[nodiscard]] const std::string& source() const { return source_; }

  /// Returns this wrapper's body as inline assembly. The operands are copied in and out outside the body's braces,
  /// because inside them the body's own registers could shadow the registers that the operands expand to.
  [[nodiscard]] InlinePtx extract_from(std::string_view ptx, const PtxBodies& bodies) const {
    InlinePtx result{"{\n", ""};
    std::string results;
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      result.text += fmt::format(".reg .{} preheat_out{};\n", outputs_[i].ptx_type, i);
      results += fmt::format("mov.{0} ${1}, preheat_out{1};\n", outputs_[i].ptx_type, i);
      result.constraints += fmt::format("={},", outputs_[i].constraint);
    }
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      result.text += fmt::format(".reg .{0} preheat_in{1};\nmov.{0} preheat_in{1}, ${2};\n", inputs_[i].ptx_type, i,
                                 outputs_.size() + i);
      result.constraints += fmt::format("{},", inputs_[i].constraint);
    }
    result.text += fmt::format("{}preheat_end:\n{}}}", clean_body(ptx, bodies.at(name_)), results);
    result.constraints += "~{memory}";
    return result;
  }

 private:
  /// Adds an input register, and returns the name of the C++ variable that holds its value.
  std::string add_input(Register kind) {
    const std::string name = fmt::format("preheat_in{}", inputs_.size());
    inputs_.push_back(kind);
    before_ += fmt::format("{0} {1}; asm volatile(\".reg .{2} {1};\\nmov.{2} %0, {1};\" : \"={3}\"({1}));\n",
                           kind.cxx_type, name, kind.ptx_type, kind.constraint);
    return name;
  }

  /// Adds an output register, which receives the C++ expression `value` after the call.
  void add_output(Register kind, const std::string& value) {
    after_ +=
        fmt::format("asm volatile(\".reg .{0} preheat_out{1};\\nmov.{0} preheat_out{1}, %0;\" :: \"{2}\"(({3}){4}));\n",
                    kind.ptx_type, outputs_.size(), kind.constraint, kind.cxx_type, value);
    outputs_.push_back(kind);
  }

  /// Adds the registers for one operand, and returns the expression to pass to the provider's C function.
  std::string add(const Operand& operand) {
    const Register kind = register_for(operand);
    if (operand.role == Role::integer) return add_input(kind);
    if (operand.role == Role::source || operand.role == Role::target) return "(void*)" + add_input(kind);
    const std::uint64_t count = operand.is_array() ? operand.count : 1;
    before_ +=
        fmt::format("{} {}[{}];\n", size_of(operand.dtype) == 1 ? "unsigned char" : kind.cxx_type, operand.name, count);
    for (std::uint64_t i = 0; i < count; ++i) {
      const std::string item = fmt::format("{}[{}]", operand.name, i);
      if (operand.role != Role::output && operand.role != Role::result) {
        const std::string input = add_input(kind);
        before_ += fmt::format("{} = {};\n", item, input);
      }
      if (operand.role != Role::input && operand.role != Role::value) add_output(kind, item);
    }
    return operand.name;
  }

  /// Makes a kernel's body fit for inlining. It drops comments, line information and the declarations of our registers,
  /// turns `ret` into a branch to the end, and escapes `$`, which LLVM would take for an operand.
  [[nodiscard]] std::string clean_body(std::string_view ptx, std::string_view original) const {
    if (const std::string_view symbol = find_external_symbol(ptx, original); !symbol.empty()) {
      reject("{} refers to {}, which inline PTX cannot include; its operator must need no table and no call",
             name_.substr(name_.find('_') + 1), symbol);
    }
    std::string body;
    for (const std::string_view whole : split(original, '\n')) {
      const std::string_view line = trim(whole);
      const bool declares_ours =
          line.starts_with(".reg") && (contains(line, " preheat_in") || contains(line, " preheat_out"));
      if (declares_ours || line.empty() || line.starts_with("//") || line.starts_with(".loc\t") ||
          line.starts_with(".loc "))
        continue;
      for (const char c : line == "ret;" ? "bra preheat_end;" : line) body.append(c == '$' ? 2 : 1, c);
      body += '\n';
    }
    return body;
  }

  std::string name_;
  std::string before_;  ///< The wrapper's statements before the call.
  std::string after_;   ///< The wrapper's statements after the call.
  std::string source_;
  std::vector<Register> inputs_;
  std::vector<Register> outputs_;
};

}  // namespace

std::vector<InlinePtx> inline_ptx(const Bundle& bundle, const Compiler& compiler) {
  const std::vector<WrapperKernel> wrappers(bundle.providers().begin(), bundle.providers().end());
  Request request{.name = "inline.cu", .emit = Emit::ptx};
  for (const WrapperKernel& wrapper : wrappers) request.source += wrapper.source();
  const Artifact linked = compiler.compile(bundle.attach(std::move(request)));
  const PtxBodies bodies = ptx_bodies(linked.code());
  std::vector<InlinePtx> all(wrappers.size());
  std::ranges::transform(wrappers, all.begin(),
                         [&](const WrapperKernel& wrapper) { return wrapper.extract_from(linked.code(), bodies); });
  return all;
}

}  // namespace preheat::coop
