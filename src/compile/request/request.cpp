#include "compile/request/request.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "compile/request/flags.hpp"
#include "cuda/binary/formats.hpp"
#include "util/choice.hpp"
#include "util/config.hpp"
#include "util/fail.hpp"
#include "util/hash.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"
#include "util/text.hpp"

namespace preheat {
namespace {

std::string clean_text(std::string text, std::string_view what) {
  if (text.size() > limits::source_bytes) {
    reject("{} is larger than the limit of {}", what, format_bytes(limits::source_bytes));
  }
  return decode_text(std::move(text), what);
}

void check_options(const Options& options) {
  for (const auto& [name, value] : options.defines) {
    const std::string_view rest = std::string_view(name).substr(leading_identifier(name).size());
    if (rest.size() == name.size() || (!rest.empty() && (!rest.starts_with('(') || !rest.ends_with(')')))) {
      reject("'{}' is not a macro's name; expected an identifier, with or without a list of parameters", name);
    }
    check_one_line(name + "=" + value, "a macro");
  }
  for (const fs::path& folder : options.include_dirs) {
    if (folder.empty()) reject("an include directory is empty; use '.' for the working directory");
    check_one_line(folder.native(), "an include directory");
  }
  parse_standard(std::to_string(options.std));
  if (const int most = options.max_registers.value_or(1); most < 1)
    reject("max_registers is {}; expected 1 or more", most);
}

std::vector<std::string> distinct_expressions(const std::vector<std::string>& expressions, std::string_view what) {
  if (expressions.size() > limits::kernels)
    reject("{} {}s in one request; the limit is {}", expressions.size(), what, limits::kernels);
  std::vector<std::string> distinct;
  std::set<std::string_view> seen;
  for (const std::string& expression : expressions) {
    if (trim(expression).empty()) reject("a {}'s name is empty", what);
    check_one_line(expression, fmt::format("a {}'s name", what));
    if (seen.insert(expression).second) distinct.push_back(expression);
  }
  return distinct;
}

/// Decodes source and PTX to clean text, and returns binary code unchanged.
std::string clean_code(std::string bytes, std::string_view what) {
  const Format format = recognise(bytes);
  return format == Format::source || format == Format::ptx ? clean_text(std::move(bytes), what) : bytes;
}

/// Checks and names the inputs. A "source" that is really compiled code becomes the first of them.
void normalise_inputs(Request& request) {
  if (recognise(request.source) != Format::source)
    request.inputs.insert(request.inputs.begin(), {request.name, std::exchange(request.source, {})});
  if (request.inputs.size() > limits::kernels)
    reject("{} inputs in one link; the limit is {}", request.inputs.size(), limits::kernels);
  std::uint64_t bytes = 0;
  for (Input& input : request.inputs) {
    if (input.name.empty()) input.name = fmt::format("input{}", &input - request.inputs.data() + 1);
    check_one_line(input.name, "an input's name");
    if (input.bytes.empty()) reject("the input {} is empty", input.name);
    bytes += input.bytes.size();
    if (bytes > limits::input_bytes) reject("the inputs pass the limit of {}", format_bytes(limits::input_bytes));
    input.bytes = clean_code(std::move(input.bytes), input.name);
    bool has_code = recognise(input.bytes) != Format::source;
    if (!has_code) for_each_identifier(input.bytes, [&](std::string_view /*name*/) { has_code = true; });
    if (!has_code) reject("the input {} holds no code; is it cut short?", input.name);
  }
}

void check_combination(const Request& request) {
  const bool links = !request.inputs.empty() || !request.options.link_flags.empty();
  if (request.emit == Emit::library) {
    if (request.backend != Backend::nvcc)
      reject("only the nvcc back end makes a library; choose it with --backend nvcc or Request::backend");
    if (links || request.options.lto) reject("a library is built from one source, with no LTO and no inputs");
    if (!request.kernels.empty()) reject("a library has functions, not kernels to launch; ask for a cubin");
  }
  if (links && request.emit == Emit::ltoir)
    reject("a link makes a cubin or PTX, not LTO-IR; to get LTO-IR, compile each source by itself");
  if (links && request.source.empty() && !request.facts.empty())
    reject("facts need a source to be evaluated in, and {} is not CUDA C++ source", request.name);
}

}  // namespace

void check_one_line(std::string_view text, std::string_view what) {
  if (text.find_first_of(std::string_view("\n\r\0", 3)) != std::string_view::npos) {
    reject("{} holds a line break or a NUL: '{}'", what, text.substr(0, text.find('\0')));
  }
}

std::string_view int64_advice(bool long_int64) {
  return long_int64 ? "int64_t is long with --long-int64 (Options::long_int64), and long long under NVRTC without it"
                    : "int64_t is long long under NVRTC and long under nvcc; if that is the cause, --long-int64 "
                      "(Options::long_int64) makes it long";
}

int parse_standard(std::string_view text) {
  const auto year = parse_unsigned(text.substr(text.starts_with("c++") ? 3 : 0));
  if (!year || *year < 11 || *year > 50)
    reject("'{}' is not a C++ standard on offer; expected 11, 14, 17, 20 or later", text);
  return static_cast<int>(*year);
}

void add_define(Options& options, std::string_view definition) {
  const std::size_t equals = definition.find('=');
  options.defines[std::string(trim(definition.substr(0, equals)))] =
      equals == std::string_view::npos ? "1" : definition.substr(equals + 1);
}

Request Request::from_file(const std::filesystem::path& path) {
  return {.source = clean_code(read_file(path, limits::source_bytes), path.native()), .name = path};
}

Input Input::from_file(const std::filesystem::path& path) { return {path, read_file(path, limits::input_bytes)}; }

fs::path absolute_directory(const fs::path& directory) {
  std::error_code error;
  const fs::path current = directory.is_absolute() ? fs::path() : fs::current_path(error);
  if (directory.empty()) return error ? "/" : current;  // The working directory may have been deleted.
  fs::path absolute = fs::canonical(current / directory, error);
  if (error || !is_folder(absolute)) reject("the request's directory, {}, is not a directory", directory.native());
  return absolute;
}

std::uint32_t seed_of(const Request& request) {
  std::uint64_t seed = checksum(request.source, checksum(fs::path(request.name).filename().native()));
  for (const auto* texts : {&request.headers, &request.options.defines}) {
    for (const auto& [name, text] : *texts) seed = checksum(text, checksum(name, seed));
  }
  for (const auto* list : {&request.kernels, &request.options.flags}) {
    for (const std::string& item : *list) seed = checksum(item, seed);
  }
  return static_cast<std::uint32_t>(seed) | 1;  // To some releases, 0 is no seed.
}

Request normalise(Request request) {
  request.directory = absolute_directory(request.directory);
  if (request.name.empty()) reject("the source's name is empty");
  check_one_line(request.name, "the source's name");
  request.source = clean_code(std::move(request.source), request.name);
  normalise_inputs(request);
  for (auto& [name, text] : request.headers) {
    if (name.empty()) reject("an in-memory header's name is empty");
    check_one_line(name, "an in-memory header's name");
    text = clean_text(std::move(text), name);
  }
  request.kernels = distinct_expressions(request.kernels, "kernel");
  request.facts = distinct_expressions(request.facts, "fact");
  if (request.emit == Emit::library && request.backend == Backend::automatic) request.backend = Backend::nvcc;
  absorb_flags(request);
  check_options(request.options);
  check_combination(request);
  if (request.timeout) check_timeout(*request.timeout, "the time-out");
  return request;
}

}  // namespace preheat
