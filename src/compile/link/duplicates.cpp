#include "compile/link/duplicates.hpp"

#include <fmt/core.h>

#include "cuda/binary/elf.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Returns the external device functions that a cubin or a PTX text defines, leaving out kernels and weak definitions.
std::vector<std::string> strong_functions_in(std::string_view code) {
  std::vector<std::string> names;
  if (recognise(code) == Format::cubin) {
    for (const auto& [name, symbol] : Elf(code).symbols()) {
      if (symbol.st_info == ELF64_ST_INFO(STB_GLOBAL, STT_FUNC) && symbol.st_shndx != SHN_UNDEF && symbol.st_other == 0)
        names.emplace_back(name);
    }
    return names;
  }
  constexpr std::string_view visible = ".visible";
  for (std::size_t at = 0; (at = code.find(visible, at)) != nowhere;) {
    std::string_view rest = trim(code.substr(at += visible.size()));
    if (!rest.starts_with(".func")) continue;
    rest = trim(rest.substr(5));
    names.emplace_back(leading_identifier(trim(rest.substr(rest.starts_with('(') ? rest.find(')') + 1 : 0))));
  }
  return names;
}

}  // namespace

std::map<std::string, std::string> strong_functions(std::span<const LinkInput> inputs) {
  std::map<std::string, std::string> functions;
  const auto add = [&](std::string_view code, const std::string& input) {
    for (const std::string& name : strong_functions_in(code)) {
      if (is_identifier(name)) functions.emplace(name, input);
    }
  };
  for (const LinkInput& input : inputs) {
    if (input.format == Format::cubin || input.format == Format::ptx) add(input.bytes, input.name);
    if (input.format != Format::fatbin && input.format != Format::object) continue;
    for (const Member& member : members_of(input.bytes, input.format)) add(member.code, input.name);
  }
  return functions;
}

Task stub_definitions_task(const std::map<std::string, std::string>& functions, const std::string& arch) {
  Task task;
  for (const auto& function : functions)
    task.source += fmt::format("extern \"C\" __device__ void {}() {{}}\n", function.first);
  task.name = "definitions.cu";
  task.directory = "/";
  task.flags = {"-arch=" + Target::parse(arch).virtual_name(), "-dlto"};
  task.emit = Emit::ltoir;
  return task;
}

}  // namespace preheat
