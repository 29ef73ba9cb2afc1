#include "compile/worker/nvrtc_calls.hpp"

#include "util/fail.hpp"

namespace preheat {
namespace {

// Values of nvrtcResult.
constexpr int success = 0;
constexpr int invalid_option = 5;
constexpr int compilation_error = 6;
constexpr int heap_exhausted = 14;

}  // namespace

NvrtcCalls::NvrtcCalls(const std::string& path, const Find& find) {
  const auto has = [&]<class Function>(const std::string& name, Function& function) {
    return (function = reinterpret_cast<Function>(find(name))) != nullptr;
  };
  const auto need = [&](const std::string& name, auto& function) {
    if (!has(name, function)) {
      fail(ErrorKind::toolchain, "{} has no {}; preheat needs NVRTC 12.0 or newer", path, name);
    }
  };
  int (*get_version)(int*, int*) = nullptr;
  need("nvrtcVersion", get_version);
  need("nvrtcGetErrorString", error_string_);
  need("nvrtcGetNumSupportedArchs", count_archs_);
  need("nvrtcGetSupportedArchs", list_archs_);
  need("nvrtcCreateProgram", create_);
  need("nvrtcDestroyProgram", destroy_);
  need("nvrtcAddNameExpression", add_expression_);
  need("nvrtcCompileProgram", compile_);
  need("nvrtcGetLoweredName", lowered_name_);
  for (const auto& [name, output] :
       {std::pair{"ProgramLog", &log_}, {"CUBIN", &cubin_}, {"PTX", &ptx_}, {"LTOIR", &ltoir_}}) {
    need(fmt::format("nvrtcGet{}Size", name), output->size);
    need(fmt::format("nvrtcGet{}", name), output->get);
  }
  has_pch_ = has("nvrtcSetPCHHeapSize", set_heap_size_) && has("nvrtcGetPCHHeapSizeRequired", heap_required_) &&
             has("nvrtcGetPCHCreateStatus", create_status_);

  int major = 0;
  int minor = 0;
  get_version(&major, &minor);
  version_ = (1000 * major) + (10 * minor);
}

std::vector<int> NvrtcCalls::capabilities() const {
  int count = 0;
  count_archs_(&count);
  std::vector<int> capabilities(static_cast<std::size_t>(count));
  list_archs_(capabilities.data());
  return capabilities;
}

bool NvrtcCalls::set_heap_size(std::size_t bytes) const { return set_heap_size_(bytes) == success; }

Reply NvrtcCalls::compile(const Task& task, const std::vector<std::string>& extra_flags) const {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto& [name, text] : task.headers) {
    names.push_back(name.c_str());
    texts.push_back(text.c_str());
  }
  std::vector<const char*> flags;
  for (const auto* list : {&extra_flags, &task.flags}) {
    for (const std::string& flag : *list) flags.push_back(flag.c_str());
  }

  Program program = nullptr;
  int status = create_(&program, task.source.c_str(), task.name.c_str(), static_cast<int>(names.size()), texts.data(),
                       names.data());
  for (const std::string& expression : task.expressions) {
    if (status == success) status = add_expression_(program, expression.c_str());
  }
  if (status == success) status = compile_(program, static_cast<int>(flags.size()), flags.data());

  Reply reply;
  reply.status = status;
  if (status == success) {
    reply.outcome = Outcome::compiled;
  } else if (status == compilation_error || status == invalid_option) {
    reply.outcome = Outcome::rejected;
  } else {
    reply.cause = error_string_(status);
  }
  if (program != nullptr) {
    collect(program, task, reply);
    destroy_(&program);
  }
  return reply;
}

void NvrtcCalls::collect(Program program, const Task& task, Reply& reply) const {
  const auto text = [&](const Output& output) {
    std::string bytes = fetch(program, output);
    if (bytes.ends_with('\0')) bytes.pop_back();
    while (!task.verbatim && bytes.ends_with('\0')) bytes.pop_back();  // The assembler's log has a second NUL.
    return bytes;
  };
  const auto code = [&](Emit emit) {
    return emit == Emit::ptx ? text(ptx_) : fetch(program, emit == Emit::cubin ? cubin_ : ltoir_);
  };
  reply.log = text(log_);
  if (task.pch_action == PchAction::create) {
    std::size_t bytes = 0;
    heap_required_(program, &bytes);
    (create_status_(program) == heap_exhausted ? reply.creation.heap_bytes_required : reply.creation.file.heap_bytes) =
        bytes;
  }
  if (task.verbatim || reply.outcome == Outcome::compiled) reply.code = code(task.emit);
  for (const Emit emit : {Emit::cubin, Emit::ptx, Emit::ltoir}) {
    if (task.verbatim && emit != task.emit) reply.other_code[emit] = code(emit);
  }
  std::erase_if(reply.other_code, [](const auto& other) { return other.second.empty(); });
  if (reply.outcome != Outcome::compiled) return;
  for (const std::string& expression : task.expressions) {
    const char* symbol = nullptr;
    lowered_name_(program, expression.c_str(), &symbol);
    reply.symbols.emplace_back(symbol != nullptr ? symbol : "");
  }
}

std::string NvrtcCalls::fetch(Program program, const Output& output) {
  std::size_t size = 0;
  if (output.size(program, &size) != success || size == 0) return {};
  std::string bytes(size, '\0');
  output.get(program, bytes.data());
  return bytes;
}

}  // namespace preheat
