#include "compile/link/verdict.hpp"

#include <algorithm>
#include <array>

#include "compile/request/request.hpp"
#include "cuda/binary/cubin.hpp"
#include "cuda/binary/ptx.hpp"
#include "cuda/types/signature.hpp"
#include "util/fail.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

// Values of nvJitLinkResult.
constexpr int unknown_option = 1;
constexpr int outdated_library = 14;

/// Returns the text in the single quotes that follow `before`, or an empty string if there is none.
std::string quoted_after(std::string_view line, std::string_view before) {
  const std::size_t at = line.find(before);
  const std::string_view rest = at == std::string_view::npos ? "" : line.substr(at + before.size());
  return rest.starts_with('\'') ? std::string(rest.substr(1, rest.find('\'', 1) - 1)) : "";
}

/// Returns an input's name for a message. "ltoPtx" is nvJitLink's name for the output of LTO.
std::string input_named(const std::string& name) { return name.empty() || name == "ltoPtx" ? "the LTO-IR" : name; }

/// Restates a log line about an undefined or duplicate symbol. Returns an empty string for any other line.
std::string describe_symbol_error(std::string_view line,
                                  const std::function<std::string(const std::string&)>& users_of) {
  const auto place = [&] { return line.substr(std::min(line.find("' in '"), line.size())); };
  for (const char* words : {"Undefined reference to ", "Unresolved extern function ", "Unresolved extern variable "}) {
    const std::string symbol = quoted_after(line, words);
    if (symbol.empty()) continue;
    std::string users = users_of(symbol);
    if (users.empty()) users = input_named(quoted_after(place(), "' in "));
    return fmt::format("undefined symbol {}, used in {}", readable_symbol(symbol), users);
  }
  if (const std::string symbol = quoted_after(line, "Multiple definition of "); !symbol.empty()) {
    const std::string again = input_named(quoted_after(place(), "' in "));
    const std::string first = input_named(quoted_after(line, "first defined in "));
    return fmt::format("duplicate symbol {}, defined in {} and in {}", readable_symbol(symbol), again,
                       first == again ? "an input before it" : first);
  }
  if (const std::string symbol = quoted_after(line, "Linking globals named "); !symbol.empty()) {
    return fmt::format("duplicate symbol {}, defined in {} and in an input before it", readable_symbol(symbol),
                       line.substr(0, line.find(": link error")));
  }
  return {};
}

/// Explains that the refused input is too new for this linker. Returns an empty string if that was not the cause.
std::string describe_version_error(const Task& task, const Reply& reply, int linker_version) {
  const auto input = std::ranges::find(task.inputs, reply.refused_input, &LinkInput::name);
  const std::string linker = "nvJitLink " + format_cuda_version(linker_version);
  constexpr const char* remedy =
      "use a newer nvJitLink (PREHEAT_CUDA_ROOT), or make the input again with an older compiler";
  if (input == task.inputs.end()) return {};
  if (input->format == Format::ptx && contains(reply.log, "Unsupported .version")) {
    return fmt::format("{} is PTX ISA {}, and {} reads up to {}; {}", input->name,
                       format_ptx_isa(ptx_isa(input->bytes)), linker, format_ptx_isa(ptx_isa_of_cuda(linker_version)),
                       remedy);
  }
  if (reply.status != outdated_library && !contains(reply.log, "newer version of nvJitLink")) return {};
  return fmt::format("{} is {}, too new for {}; {}", input->name, describe_ltoir_version(input->bytes), linker, remedy);
}

/// Returns whether an undefined function has a `long` or `long long` parameter. NVRTC and nvcc disagree on which of the
/// two `int64_t` is, and so mangle such a function differently.
bool is_about_long_parameter(std::string_view problem) {
  return problem.starts_with("undefined symbol") &&
         has_identifier(problem.substr(0, problem.find(", used in")), "long");
}

struct LinkerLog {
  std::string log;                    ///< The log without its markers and informational lines.
  std::vector<std::string> problems;  ///< The errors that were understood, restated for the user.
  std::string first_error;
};

LinkerLog parse_linker_log(std::string_view text, const std::function<std::string(const std::string&)>& users_of) {
  LinkerLog parsed;
  auto& [log, problems, first_error] = parsed;
  for (std::string_view line : split(text, '\n')) {
    if (line.starts_with("@E@") || line.starts_with("@W@")) line.remove_prefix(3);
    if (line.empty() || line.starts_with("INFO: NVVM")) continue;
    log.append(line).append("\n");
    if (std::string problem = problems.size() < 5 ? describe_symbol_error(line, users_of) : ""; !problem.empty())
      problems.push_back(std::move(problem));
    if (contains(line, ": parse "))
      problems.push_back(fmt::format("{} is cut short or damaged", line.substr(0, line.find(": parse "))));
    const bool is_error = line.starts_with("error") || line.starts_with("fatal") || contains(line, "error   :") ||
                          contains(line, "fatal   :") || contains(line, "link error");
    if (is_error && first_error.empty()) first_error = line;
  }
  return parsed;
}

}  // namespace

bool lacks_device_runtime(std::string_view log) {
  return std::ranges::any_of(std::array{"Undefined reference to '", "Unresolved extern function '"},
                             [&](const char* words) {
                               return contains(log, fmt::format("{}{}", words, device_runtime_prefix)) ||
                                      contains(log, fmt::format("{}cuda", words));
                             });
}

std::string check_link_result(const std::string& name, const Task& task, const Reply& reply, int linker_version,
                              bool long_int64, const std::function<std::string(const std::string&)>& users_of) {
  if (reply.outcome != Outcome::compiled && reply.outcome != Outcome::rejected) {
    fail(ErrorKind::crash, "the linker failed on {}: {}; is an input damaged?", name,
         reply.outcome == Outcome::out_of_memory ? "it passed its memory limit of " + reply.cause : reply.cause);
  }
  auto [log, problems, first_error] = parse_linker_log(reply.log, users_of);
  if (reply.status == 0 && problems.empty() && first_error.empty() && !reply.code.empty()) return log;

  if (std::string problem = describe_version_error(task, reply, linker_version); !problem.empty())
    problems = {std::move(problem)};
  if (problems.empty()) {
    if (first_error.empty()) first_error = log.substr(0, log.find('\n'));
    if (first_error.empty()) first_error = fmt::format("status {}", reply.status);
    if (reply.status == unknown_option) first_error += "; its flags were " + join(task.flags, " ");
    problems.push_back(reply.refused_input.empty()
                           ? first_error
                           : fmt::format("{} was refused: {}", reply.refused_input, first_error));
  }
  if (std::ranges::any_of(problems, is_about_long_parameter)) problems.emplace_back(int64_advice(long_int64));
  throw Error(ErrorKind::link, fmt::format("{} did not link: {}", name, join(problems, "; ")), log);
}

}  // namespace preheat
