#include "worker/program/nvrtc.hpp"

#include "base/fail.hpp"
#include "base/library.hpp"
#include "base/strings.hpp"
#include "worker/program/libc_wrappers.hpp"

namespace preheat {
namespace {

// Values of nvrtcResult.
constexpr int success = 0;
constexpr int invalid_option = 5;
constexpr int compilation_error = 6;
constexpr int heap_exhausted = 14;

void* load(const std::string& path) {
  void* library = ::dlopen(path.c_str(), RTLD_LAZY);
  if (library == nullptr) fail(ErrorKind::toolchain, "cannot load NVRTC: {}", ::dlerror());
  return library;
}

}  // namespace

Nvrtc::Nvrtc(const std::string& path, const std::string& builtins_dir) {
  confine_libraries(builtins_dir);
  void* library = load(path);
  const auto need = [&](const std::string& name, auto& function) {
    if (!find_symbol(library, name.c_str(), function)) {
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
  has_pch_ = find_symbol(library, "nvrtcSetPCHHeapSize", set_heap_size_) &&
             find_symbol(library, "nvrtcGetPCHHeapSizeRequired", heap_required_) &&
             find_symbol(library, "nvrtcGetPCHCreateStatus", create_status_);

  int major = 0;
  int minor = 0;
  get_version(&major, &minor);
  version_ = (1000 * major) + (10 * minor);
  load(fmt::format("{}/libnvrtc-builtins.so.{}.{}", builtins_dir, major, minor));
}

std::vector<int> Nvrtc::capabilities() const {
  int count = 0;
  count_archs_(&count);
  std::vector<int> capabilities(static_cast<std::size_t>(count));
  list_archs_(capabilities.data());
  return capabilities;
}

bool Nvrtc::set_heap_size(std::size_t bytes) const { return set_heap_size_(bytes) == success; }

// Names of internal symbols hold a number that varies between runs, unless it is given. Releases with no flag for that
// take it from the process's ID.
Reply Nvrtc::compile(const Task& task, std::vector<std::string> extra_flags) {
  if (task.verbatim) return compile_once(task, extra_flags);
  if (takes_seed_) {
    extra_flags.push_back(fmt::format("-frandom-seed={}", task.seed));
    Reply reply = compile_once(task, extra_flags);
    if (reply.outcome != Outcome::rejected || !contains(reply.log, "unrecognized option " + extra_flags.back()))
      return reply;
    extra_flags.pop_back();
    takes_seed_ = false;
  }
  pretend_process_id(static_cast<int>(task.seed >> 1) | 1);
  Reply reply = compile_once(task, extra_flags);
  pretend_process_id(0);
  return reply;
}

Reply Nvrtc::compile_once(const Task& task, const std::vector<std::string>& extra_flags) const {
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

void Nvrtc::collect(Program program, const Task& task, Reply& reply) const {
  const auto text = [&](const Output& output) {
    std::string bytes = fetch(program, output);
    if (bytes.ends_with('\0')) bytes.pop_back();
    while (!task.verbatim && bytes.ends_with('\0')) bytes.pop_back();  // The assembler's log has one more.
    return bytes;
  };
  const auto code = [&](Emit emit) {
    return emit == Emit::ptx ? text(ptx_) : fetch(program, emit == Emit::cubin ? cubin_ : ltoir_);
  };
  reply.log = text(log_);
  if (task.pch_action == PchAction::create) {
    std::size_t bytes = 0;
    heap_required_(program, &bytes);
    (create_status_(program) == heap_exhausted ? reply.creation.heap_wanted : reply.creation.file.heap_bytes) = bytes;
  }
  for (const Emit emit : {Emit::cubin, Emit::ptx, Emit::ltoir}) {
    if (emit == task.emit) {
      if (task.verbatim || reply.outcome == Outcome::compiled) reply.code = code(emit);
    } else if (std::string other = task.verbatim ? code(emit) : ""; !other.empty()) {
      reply.other_code[emit] = std::move(other);
    }
  }
  if (reply.outcome != Outcome::compiled) return;
  for (const std::string& expression : task.expressions) {
    const char* symbol = nullptr;
    lowered_name_(program, expression.c_str(), &symbol);
    reply.symbols.emplace_back(symbol != nullptr ? symbol : "");
  }
}

std::string Nvrtc::fetch(Program program, const Output& output) {
  std::size_t size = 0;
  if (output.size(program, &size) != success || size == 0) return {};
  std::string bytes(size, '\0');
  output.get(program, bytes.data());
  return bytes;
}

}  // namespace preheat
