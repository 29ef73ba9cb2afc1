#include "util/config.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdio>

#include "util/choice.hpp"
#include "util/environment.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

constexpr std::array pch_mode_names{"auto", "process", "off"};

constexpr std::array pack_mode_names{"auto", "required", "off"};

/// Returns `given` if it is set, or else the parsed environment variable, or else nothing.
template <class T, class Parse>
std::optional<T> resolve_setting(const std::optional<T>& given, const char* variable, Parse parse) {
  if (given) return given;
  const std::string text = environment_variable(variable);
  if (trim(text).empty()) return std::nullopt;
  return parse(text, variable);
}

/// Does the same for a path, and makes it absolute, so that it survives a change of the working directory.
fs::path resolve_path_setting(const std::optional<fs::path>& given, const char* variable) {
  const fs::path path = given.value_or(environment_variable(variable));
  std::error_code ignored;
  return path.empty() ? path : fs::absolute(path, ignored);
}

/// A value that is the name of a file is one pack, even if it holds a colon.
std::vector<fs::path> packs_in_environment() {
  const std::string named = environment_variable("PREHEAT_PACK");
  return is_file(named) ? std::vector<fs::path>{named} : split_paths(named, ':');
}

fs::path default_cache_dir() {
  if (const fs::path base = environment_variable("XDG_CACHE_HOME"); base.is_absolute()) return base / "preheat";
  if (const fs::path home = environment_variable("HOME"); home.is_absolute()) return home / ".cache/preheat";
  return {};
}

template <class T>
T parse_number(std::string_view text, std::string_view what) {
  text = trim(text);
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) {
    reject("{} is '{}'; expected a {}number", what, text, std::is_integral_v<T> ? "whole " : "");
  }
  return value;
}

void print_warning(std::string_view message) {
  std::fputs(fmt::format("preheat: warning: {}\n", message).c_str(), stderr);
}

}  // namespace

std::map<std::string, std::string> absolute_path_settings() {
  std::map<std::string, std::string> variables;
  const auto resolve = [&](const char* variable, std::vector<fs::path> paths, bool is_input) {
    std::string text;
    for (fs::path& path : paths) {
      std::error_code ignored;
      if (!is_input || fs::exists(path, ignored)) path = resolve_path_setting(path, variable);
      if (paths.size() > 1 && contains(path.native(), ":")) return;  // The list could not hold it.
      text += (text.empty() ? "" : ":") + path.native();
    }
    if (text != environment_variable(variable)) variables[variable] = text;
  };
  for (const char* output : {"PREHEAT_CACHE_DIR", "PREHEAT_TRACE"})
    resolve(output, {environment_variable(output)}, false);
  for (const char* input : {"PREHEAT_CUDA_ROOT", "PREHEAT_CUTLASS_ROOT", "PREHEAT_WORKER", "PREHEAT_NVCC",
                            "PREHEAT_NVDISASM", "PREHEAT_REMOTE_CA"})
    resolve(input, {environment_variable(input)}, true);
  resolve("PREHEAT_PACK", packs_in_environment(), true);
  return variables;
}

Seconds parse_seconds(std::string_view text, std::string_view what) {
  return Seconds(parse_number<double>(text, what));
}

bool parse_switch(std::string_view text, std::string_view what) {
  constexpr std::array words{"0", "1", "off", "on", "false", "true", "no", "yes"};
  const auto* found = std::ranges::find(words, lower_case(trim(text)));
  if (found == words.end()) reject("{} is '{}'; expected on or off, or 1 or 0", what, text);
  return (found - words.begin()) % 2 == 1;
}

std::string_view to_string(PchMode mode) { return pch_mode_names.at(static_cast<std::size_t>(mode)); }

std::string_view to_string(PackMode mode) { return pack_mode_names.at(static_cast<std::size_t>(mode)); }

PchMode parse_pch_mode(std::string_view text, std::string_view what) {
  return parse_choice<PchMode>(pch_mode_names, text, what, Spelling::loose);
}

std::uint64_t parse_size(std::string_view text, std::string_view what) {
  text = trim(text);
  double amount = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), amount, std::chars_format::fixed);
  std::string unit = lower_case(trim({end, text.end()}));
  const std::size_t power = unit.empty() ? 0 : std::string_view("kmgt").find(unit[0]) + 1;
  if (power > 0) unit.erase(0, unit.size() > 1 && unit[1] == 'i' ? 2 : 1);
  amount = std::ldexp(amount, 10 * static_cast<int>(power));
  if (error != std::errc{} || (!unit.empty() && unit != "b") || std::isnan(amount) || amount < 0 || amount > 0x1p62) {
    reject("{} is '{}'; expected a size such as 512M or 4G", what, text);
  }
  return static_cast<std::uint64_t>(amount);
}

PackMode parse_pack_mode(std::string_view text, std::string_view what) {
  return parse_choice<PackMode>(pack_mode_names, text, what, Spelling::loose);
}

void check_timeout(Seconds timeout, std::string_view what) {
  if (std::isnan(timeout.count()) || timeout.count() <= 0 || timeout > limits::timeout) {
    reject("{} is {} s; expected more than 0 and at most {}", what, timeout.count(), limits::timeout.count());
  }
}

std::uint64_t round_heap_size(std::uint64_t bytes) {
  constexpr std::uint64_t mebibyte = 1 << 20;
  return std::max<std::uint64_t>(1, (bytes + mebibyte - 1) / mebibyte) * mebibyte;
}

Host& host() {
  static auto* const instance = new Host{print_warning, {}};
  return *instance;
}

Config::Config(const Settings& given)
    : resources(Resources::detect()),
      cache_dir(resolve_path_setting(given.cache_dir, "PREHEAT_CACHE_DIR")),
      cache_size(resolve_setting(given.cache_size, "PREHEAT_CACHE_SIZE", parse_size).value_or(std::uint64_t{10} << 30)),
      pch(resolve_setting(given.pch, "PREHEAT_PCH", parse_pch_mode).value_or(PchMode::automatic)),
      pch_heap_size(
          resolve_setting(given.pch_heap_size, "PREHEAT_PCH_HEAP_SIZE", parse_size).value_or(default_pch_heap_size)),
      timeout(resolve_setting(given.timeout, "PREHEAT_TIMEOUT", parse_seconds).value_or(Seconds(600))),
      worker_memory(resolve_setting(given.worker_memory, "PREHEAT_WORKER_MEMORY", parse_size)
                        .value_or(std::min(std::uint64_t{16} << 30, resources.memory / 4 * 3))),
      trace(resolve_path_setting(given.trace, "PREHEAT_TRACE")),
      cuda_root(resolve_path_setting(given.cuda_root, "PREHEAT_CUDA_ROOT")),
      cutlass_root(resolve_path_setting(given.cutlass_root, "PREHEAT_CUTLASS_ROOT")),
      worker(resolve_path_setting(given.worker, "PREHEAT_WORKER")),
      nvcc(resolve_path_setting(given.nvcc, "PREHEAT_NVCC")),
      nvdisasm(resolve_path_setting(given.nvdisasm, "PREHEAT_NVDISASM")),
      on_warning(given.on_warning ? given.on_warning : host().on_warning) {
  if (cache_dir.empty()) cache_dir = default_cache_dir();

  const auto chosen_jobs = resolve_setting(given.jobs, "PREHEAT_JOBS", parse_number<int>);
  shares_machine = !chosen_jobs;
  jobs = chosen_jobs.value_or(std::min(resources.workers(), limits::jobs));
  if (jobs < 1 || jobs > limits::jobs) reject("jobs (PREHEAT_JOBS) is {}; expected 1 to {}", jobs, limits::jobs);

  if (pch_heap_size > limits::pch_heap_bytes) {
    reject("pch_heap_size (PREHEAT_PCH_HEAP_SIZE) is {}; expected at most {}", format_bytes(pch_heap_size),
           format_bytes(limits::pch_heap_bytes));
  }
  pch_heap_size = round_heap_size(pch_heap_size);
  check_timeout(timeout, "timeout (PREHEAT_TIMEOUT)");
  if (worker_memory < 64 << 20) {
    reject("worker_memory (PREHEAT_WORKER_MEMORY) is {}; expected at least 64 MiB", format_bytes(worker_memory));
  }
  resolve_store_settings(given);
}

void Config::resolve_store_settings(const Settings& given) {
  cache = resolve_setting(given.cache, "PREHEAT_CACHE", parse_switch).value_or(true);
  for (const fs::path& path : given.packs.value_or(packs_in_environment()))
    packs.push_back(resolve_path_setting(path, "PREHEAT_PACK"));
  pack_mode = resolve_setting(given.pack_mode, "PREHEAT_PACK_MODE", parse_pack_mode).value_or(PackMode::automatic);
  spools = split_paths(environment_variable(spools_variable), '\n');

  remote_text = trim(given.remote.value_or(environment_variable("PREHEAT_REMOTE")));
  if (!remote_text.empty()) remote = Url::parse(remote_text, "remote (PREHEAT_REMOTE)");
  remote_token = trim(given.remote_token.value_or(environment_variable("PREHEAT_REMOTE_TOKEN")));
  if (remote_token.find_first_of("\r\n") != std::string::npos)
    reject("remote_token (PREHEAT_REMOTE_TOKEN) holds a line break; expected a token on one line");
  remote_ca = resolve_path_setting(given.remote_ca, "PREHEAT_REMOTE_CA");
  for (const char* variable : {"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (remote_ca.empty()) remote_ca = resolve_path_setting({}, variable);
  }
  remote_read_only = resolve_setting(given.remote_read_only, "PREHEAT_REMOTE_READ_ONLY", parse_switch).value_or(false);
  remote_timeout = resolve_setting(given.remote_timeout, "PREHEAT_REMOTE_TIMEOUT", parse_seconds).value_or(Seconds(2));
  check_timeout(remote_timeout, "remote_timeout (PREHEAT_REMOTE_TIMEOUT)");
}

Settings Config::settings() const {
  const auto if_set = [](const fs::path& path) { return path.empty() ? std::nullopt : std::optional(path); };
  return {.cache_dir = if_set(cache_dir),
          .cache_size = cache_size,
          .pch = pch,
          .pch_heap_size = pch_heap_size,
          .jobs = jobs,
          .timeout = timeout,
          .worker_memory = worker_memory,
          .trace = if_set(trace),
          .cuda_root = if_set(cuda_root),
          .cutlass_root = if_set(cutlass_root),
          .worker = if_set(worker),
          .nvcc = if_set(nvcc),
          .nvdisasm = if_set(nvdisasm),
          .cache = cache,
          .packs = packs,
          .pack_mode = pack_mode,
          .remote = remote_text,
          .remote_token = remote_token,
          .remote_ca = if_set(remote_ca),
          .remote_read_only = remote_read_only,
          .remote_timeout = remote_timeout,
          .on_warning = on_warning};
}

}  // namespace preheat
