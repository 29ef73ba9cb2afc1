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

/// What stands in the single quotes that follow `before`; empty if `before` is not there.
std::string quoted_after(std::string_view line, std::string_view before) {
  const std::size_t at = line.find(before);
  const std::string_view rest = at == std::string_view::npos ? "" : line.substr(at + before.size());
  return rest.starts_with('\'') ? std::string(rest.substr(1, rest.find('\'', 1) - 1)) : "";
}

std::string input_named(const std::string& name) { return name.empty() || name == "ltoPtx" ? "the LTO-IR" : name; }

/// In words, what a line of the log says of a symbol; empty if nothing.
std::string symbol_trouble(std::string_view line, const std::function<std::string(const std::string&)>& users_of) {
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

/// Why the linker refused one input, if it is for its age.
std::string age_trouble(const Task& task, const Reply& reply, int linker_version) {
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

/// A function's symbol holds the types of its parameters, and so differs between `long` and `long long`.
bool is_about_long_parameter(std::string_view trouble) {
  return trouble.starts_with("undefined symbol") &&
         has_identifier(trouble.substr(0, trouble.find(", used in")), "long");
}

struct Reading {
  std::string log;  ///< Without the linker's chatter.
  std::vector<std::string> troubles;
  std::string first_error;
};

Reading read_log(std::string_view text, const std::function<std::string(const std::string&)>& users_of) {
  Reading reading;
  auto& [log, troubles, first_error] = reading;
  for (std::string_view line : split(text, '\n')) {
    if (line.starts_with("@E@") || line.starts_with("@W@")) line.remove_prefix(3);
    if (line.empty() || line.starts_with("INFO: NVVM")) continue;
    log.append(line).append("\n");
    if (std::string trouble = troubles.size() < 5 ? symbol_trouble(line, users_of) : ""; !trouble.empty())
      troubles.push_back(std::move(trouble));
    if (contains(line, ": parse "))
      troubles.push_back(fmt::format("{} is cut short or damaged", line.substr(0, line.find(": parse "))));
    const bool is_error = line.starts_with("error") || line.starts_with("fatal") || contains(line, "error   :") ||
                          contains(line, "fatal   :") || contains(line, "link error");
    if (is_error && first_error.empty()) first_error = line;
  }
  return reading;
}

}  // namespace

bool lacks_device_runtime(std::string_view log) {
  return std::ranges::any_of(std::array{"Undefined reference to '", "Unresolved extern function '"},
                             [&](const char* words) {
                               return contains(log, fmt::format("{}{}", words, device_runtime_prefix)) ||
                                      contains(log, fmt::format("{}cuda", words));
                             });
}

std::string judge_link(const std::string& name, const Task& task, const Reply& reply, int linker_version,
                       bool long_int64, const std::function<std::string(const std::string&)>& users_of) {
  if (reply.outcome != Outcome::compiled && reply.outcome != Outcome::rejected) {
    fail(ErrorKind::crash, "the linker failed on {}: {}; is an input damaged?", name,
         reply.outcome == Outcome::out_of_memory ? "it passed its memory limit of " + reply.cause : reply.cause);
  }
  auto [log, troubles, first_error] = read_log(reply.log, users_of);
  if (reply.status == 0 && troubles.empty() && first_error.empty() && !reply.code.empty()) return log;

  if (std::string trouble = age_trouble(task, reply, linker_version); !trouble.empty()) troubles = {std::move(trouble)};
  if (troubles.empty()) {
    if (first_error.empty()) first_error = log.substr(0, log.find('\n'));
    if (first_error.empty()) first_error = fmt::format("status {}", reply.status);
    if (reply.status == unknown_option) first_error += "; its flags were " + join(task.flags, " ");
    troubles.push_back(reply.refused_input.empty()
                           ? first_error
                           : fmt::format("{} was refused: {}", reply.refused_input, first_error));
  }
  if (std::ranges::any_of(troubles, is_about_long_parameter)) troubles.emplace_back(int64_advice(long_int64));
  throw Error(ErrorKind::link, fmt::format("{} did not link: {}", name, join(troubles, "; ")), log);
}

}  // namespace preheat
