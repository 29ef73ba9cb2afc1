// The command `inspect`, which lists the kernels of compiled code, or of a source that it compiles first.
#include <preheat/compiler.hpp>
#include <preheat/inspect.hpp>

#include "cuda/binary/formats.hpp"
#include "frontends/cli/commands.hpp"
#include "frontends/cli/output.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat::cli {
namespace {

Json or_null(const std::optional<std::uint32_t>& value) { return value ? Json(*value) : Json(); }
Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json as_json(const std::string& file, const Inspection& code) {
  Json result{{"ok", true},
              {"file", file},
              {"kind", code.kind},
              {"bytes", code.bytes},
              {"arch", or_null(code.arch)},
              {"ptx_isa", or_null(code.ptx_isa)},
              {"cuda", or_null(code.cuda_version != 0 ? format_cuda_version(code.cuda_version) : "")},
              {"members", code.members},
              {"kernels", Json::array()}};
  for (const KernelReport& kernel : code.kernels) {
    Json parameters = Json::array();
    for (const Parameter& parameter : kernel.parameters)
      parameters.push_back({{"type", parameter.type}, {"size", parameter.size}});
    result["kernels"].push_back({{"name", kernel.name},
                                 {"symbol", kernel.symbol},
                                 {"arch", kernel.arch},
                                 {"parameters", parameters},
                                 {"registers", or_null(kernel.registers)},
                                 {"spills", or_null(kernel.spills)},
                                 {"stack_bytes", or_null(kernel.stack_bytes)},
                                 {"shared_bytes", or_null(kernel.shared_bytes)}});
  }
  return result;
}

std::string as_text(const std::string& file, const Inspection& code) {
  std::string text = fmt::format("{}: {}, {}", file, code.kind, format_bytes(code.bytes));
  if (!code.arch.empty()) text += ", for " + code.arch;
  if (!code.ptx_isa.empty()) text += ", PTX ISA " + code.ptx_isa;
  if (code.cuda_version != 0) text += ", from CUDA " + format_cuda_version(code.cuda_version);
  if (!code.members.empty()) text += "; holds " + join(code.members, ", ");
  if (code.kind == "ltoir" && code.kernels.empty()) text += "\nLTO-IR shows its kernels only once it is linked";
  for (const KernelReport& kernel : code.kernels) {
    text += fmt::format("\n{}\n  symbol        {}", kernel.name, kernel.symbol);
    if (code.arch.empty()) text += "\n  target        " + kernel.arch;
    std::vector<std::string> parameters;
    parameters.reserve(kernel.parameters.size());
    for (const Parameter& parameter : kernel.parameters)
      parameters.push_back(fmt::format("{} ({} bytes)", parameter.type, parameter.size));
    text += "\n  parameters    " + (parameters.empty() ? "none" : join(parameters, ", "));
    for (const auto& [label, value] : {std::pair{"registers", kernel.registers},
                                       {"spills", kernel.spills},
                                       {"stack bytes", kernel.stack_bytes},
                                       {"shared bytes", kernel.shared_bytes}}) {
      if (value) text += fmt::format("\n  {:<14}{}", label, *value);
    }
  }
  return text;
}

}  // namespace

int inspect(const CommonFlags& common, bool with_sass) {
  const Compiler compiler(common.settings);
  Request request = common.request();
  if (request.source.empty()) reject("{} is empty", common.file);
  std::string code = request.source;
  Inspection inspection;
  if (recognise(code) == Format::source) {
    const Artifact artifact = compiler.compile(std::move(request));
    inspection = preheat::inspect(artifact);
    code = artifact.code();
  } else {
    inspection = preheat::inspect(code, common.file);
  }
  Json result = as_json(common.file, inspection);
  std::string text = as_text(common.file, inspection);
  if (with_sass) {
    const std::string sass = compiler.disassemble(code);
    result["sass"] = sass;
    text += "\n" + sass;
  }
  print_result(common.json, result, text);
  return exit_done;
}

}  // namespace preheat::cli
