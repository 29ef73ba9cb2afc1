#include "compile/link/link.hpp"

#include <algorithm>

#include <preheat/inspect.hpp>

#include "compile/link/duplicates.hpp"
#include "compile/link/inputs.hpp"
#include "compile/link/linker_flags.hpp"
#include "compile/link/verdict.hpp"
#include "cuda/binary/cubin.hpp"
#include "cuda/binary/dead_variables.hpp"
#include "cuda/types/signature.hpp"
#include "util/fail.hpp"
#include "util/hash.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Limits the LTO-IR inputs that `find_users` tries, since each costs a link or two just to improve an error message.
constexpr std::size_t max_inputs_searched = 16;

/// Returns whether `symbol` appears as a whole word in PTX or in a cubin's string table.
bool names_symbol(std::string_view code, std::string_view symbol) {
  for (std::size_t at = 0; (at = code.find(symbol, at)) != std::string_view::npos; ++at) {
    const std::size_t end = at + symbol.size();
    if (at > 0 && end < code.size() && !is_identifier_part(code[at - 1]) && !is_identifier_part(code[end])) return true;
  }
  return false;
}

/// Returns the one kernel whose symbol or demangled name is `expression`. Throws, listing all kernels, if there is not
/// exactly one.
Symbol find_kernel(const Inspection& cubin, const std::string& expression, const std::string& name) {
  const auto without_spaces = [](std::string text) {
    std::erase(text, ' ');
    return text;
  };
  const std::string wanted = without_spaces(expression);
  std::vector<const KernelReport*> found;
  std::vector<std::string> names;
  for (const KernelReport& kernel : cubin.kernels) {
    names.push_back(kernel.name);
    const std::string own = without_spaces(kernel.name.substr(kernel.name.starts_with("void ") ? 5 : 0));
    if (kernel.symbol == expression || own == wanted || own.starts_with(wanted + "(")) found.push_back(&kernel);
  }
  if (found.size() != 1) {
    reject("{} has {} kernel '{}'; it has {}", name, found.empty() ? "no" : "more than one", expression,
           names.empty() ? "none" : join(names, ", "));
  }
  return {found[0]->symbol, true, found[0]->parameters};
}

}  // namespace

Link::Link(const Request& request, std::vector<LinkInput> inputs, std::vector<std::string> kept,
           const Installation& cuda)
    : name_(request.name), arch_(request.options.arch), cuda_(cuda), long_int64_(request.options.long_int64) {
  for (LinkInput& input : inputs) {
    check_input(input, Target::parse(arch_), inputs.size() == 1);
    lto_ = lto_ || needs_lto(input) || (request.options.lto && has_ltoir(input));
  }
  for (const LinkInput& input : inputs) {
    if (input.format != Format::archive) (has_ltoir(input) ? lto_inputs_ : other_inputs_).push_back(input);
    for (const std::string_view bytes :
         input.format == Format::archive ? objects_in(input.bytes) : std::vector<std::string_view>()) {
      const LinkInput object{input.name, Format::object, std::string(bytes)};
      if (members_of(bytes, Format::object).empty()) continue;
      (has_ltoir(object) ? lto_inputs_ : other_inputs_).push_back(object);
      lto_ = lto_ || (request.options.lto && has_ltoir(object));
    }
  }
  if (request.emit == Emit::ptx && !lto_) {
    reject(
        "{} is linked without LTO, so there is no PTX of the link; give it LTO-IR, or sources with Options::lto "
        "(--lto)",
        name_);
  }
  std::erase_if(kept, std::not_fn(is_library_symbol));
  task_.flags = linker_flags(request.options, lto_);
  task_.directory = "/";
  task_.inputs = std::move(inputs);
  task_.kept = std::move(kept);
}

Fields Link::key() const {
  Fields key;
  key.add("file", fs::path(name_).filename().native());
  for (const LinkInput& input : task_.inputs)
    key.add("input", fs::path(input.name).filename().native() + " " + digest(input.bytes));
  for (const std::string& flag : task_.flags) key.add("link flag", flag);
  for (const std::string& symbol : task_.kept) key.add("kept", symbol);
  return key;
}

Reply Link::link_to_ptx(WorkerPool& pool, const WaitOptions& wait_options, std::vector<LinkInput> inputs) const {
  Task task = task_;
  task.inputs = std::move(inputs);
  task.flags.emplace_back("-ptx");
  task.emit = Emit::ptx;
  return task.inputs.empty() ? Reply{} : pool.run(group(pool), task, wait_options);
}

// Cubins and PTX can be searched for the symbol, but LTO-IR is opaque and has to be linked to PTX first. The optimiser
// drops whatever no kernel reaches. So an input with a kernel uses the symbol if its own PTX names it, and an input
// without one uses it if the reference disappears when that input is left out.
std::string Link::find_users(WorkerPool& pool, const WaitOptions& wait_options, const std::string& symbol) const {
  std::vector<std::string> users;
  for (const LinkInput& input : other_inputs_) {
    const auto names_it = [&](const Member& member) { return names_symbol(member.code, symbol); };
    if (names_symbol(input.bytes, symbol) || std::ranges::any_of(members_of(input.bytes, input.format), names_it))
      users.push_back(input.name);
  }
  const bool reached = lto_ && names_symbol(link_to_ptx(pool, wait_options, lto_inputs_).code, symbol);
  for (std::size_t i = 0; reached && i < std::min(lto_inputs_.size(), max_inputs_searched); ++i) {
    const std::string alone = link_to_ptx(pool, wait_options, {lto_inputs_[i]}).code;
    std::vector<LinkInput> others = lto_inputs_;
    others.erase(others.begin() + static_cast<std::ptrdiff_t>(i));
    if (contains(alone, ".entry") ? names_symbol(alone, symbol)
                                  : !names_symbol(link_to_ptx(pool, wait_options, std::move(others)).code, symbol)) {
      users.push_back(lto_inputs_[i].name);
    }
  }
  return join(users, " and ");
}

void Link::check_for_duplicates(WorkerPool& pool, const WaitOptions& wait_options) const {
  auto functions = strong_functions(other_inputs_);
  std::string definitions;
  while (definitions.empty()) {
    if (functions.empty() || lto_inputs_.empty()) return;
    Reply reply = pool.run(pool.group({}), stub_definitions_task(functions, arch_), wait_options);
    definitions = std::move(reply.code);
    // NVRTC refuses a stub that has the name of a built-in function, so those are dropped and the rest compiled again.
    const auto is_blamed = [&](const auto& function) { return contains(reply.log, " " + function.first + "() {}"); };
    if (definitions.empty() && std::erase_if(functions, is_blamed) == 0) return;
  }
  std::vector<LinkInput> inputs = lto_inputs_;
  inputs.insert(inputs.begin(), {"definitions", Format::ltoir, std::move(definitions)});
  const std::string log = link_to_ptx(pool, wait_options, std::move(inputs)).log;
  for (const auto& [symbol, input] : functions) {
    if (!contains(log, "named '" + symbol + "'")) continue;
    const std::size_t end = log.find(": link error");
    const std::size_t begin = log.rfind('\n', end) + 1;
    fail(ErrorKind::link, "{} did not link: duplicate symbol {}, defined in {} and in {}", name_,
         readable_symbol(symbol), input, log.substr(begin, end - begin));
  }
}

LinkInput Link::device_runtime() const {
  const fs::path archive = cuda_.device_runtime();
  if (archive.empty()) {
    fail(ErrorKind::toolchain,
         "{} calls the device runtime, and this CUDA installation lacks libcudadevrt.a; it comes with the toolkit, and "
         "with the wheel of the CUDA runtime from 12.8 on",
         name_);
  }
  return {archive.filename(), Format::archive, read_file(archive, limits::input_bytes)};
}

Artifact::Contents Link::run(WorkerPool& pool, const WaitOptions& wait_options) const {
  Artifact::Contents result{.arch = arch_, .producer = "nvJitLink"};
  if (const LinkInput& first = task_.inputs.front();
      first.format == Format::cubin && is_executable_cubin(first.bytes)) {
    const Inspection cubin = read_cubin(first.bytes);
    result.code = first.bytes;
    result.cuda_version = cubin.cuda_version;
    return result;
  }
  const std::shared_ptr<WorkerGroup> linkers = group(pool);
  result.cuda_version = linkers->info(wait_options).cuda_version;
  Task task = task_;
  Reply reply = pool.run(linkers, task, wait_options);
  if (lacks_device_runtime(reply.log)) {
    task.inputs.push_back(device_runtime());
    reply = pool.run(linkers, task, wait_options);
  }
  if (lto_ && !other_inputs_.empty() && contains(reply.log, "Undefined reference")) {
    // The optimiser assumes that the LTO-IR is the whole program, and drops a function that only the other inputs call.
    // This flag makes it keep external functions.
    task.flags.emplace_back("-Xnvvm=--force-device-c");
    reply = pool.run(linkers, task, wait_options);
  }
  result.log = check_link_result(name_, task, reply, result.cuda_version, long_int64_,
                                 [&](const std::string& symbol) { return find_users(pool, wait_options, symbol); });
  result.code = std::move(reply.code);
  if (lto_) {
    result.lto_ptx =
        reply.lto_ptx.empty() ? link_to_ptx(pool, wait_options, lto_inputs_).code : std::move(reply.lto_ptx);
    for (const LinkInput& input : other_inputs_) {
      const bool partly = std::ranges::count(lto_inputs_, input.name, &LinkInput::name) != 0;
      const std::string name = (partly ? "part of " : "") + fs::path(input.name).filename().native();
      if (std::ranges::count(result.not_in_lto_ptx, name) == 0) result.not_in_lto_ptx.push_back(name);
    }
    check_for_duplicates(pool, wait_options);
  }
  return result;
}

Artifact::Contents complete_link(const Request& request, Artifact::Contents linked, const Artifact* own_source) {
  if (own_source != nullptr) {
    linked.kernels = own_source->kernels();
    linked.facts = own_source->facts();
  } else if (!request.kernels.empty()) {
    const Inspection cubin = inspect(linked.code);
    for (const std::string& expression : request.kernels)
      linked.kernels[expression] = find_kernel(cubin, expression, request.name);
  }
  if (request.emit == Emit::ptx) {
    if (linked.lto_ptx.empty()) fail(ErrorKind::link, "nvJitLink gives no PTX for the inputs of {}", request.name);
    for (const std::string& warning : lto_ptx_warnings(linked)) linked.log += "warning: " + warning + "\n";
    linked.code = linked.lto_ptx;
    linked.emit = Emit::ptx;
  }
  return linked;
}

}  // namespace preheat
