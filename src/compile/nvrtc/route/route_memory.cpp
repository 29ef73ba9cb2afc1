// A note is a list of fields (util/fields.hpp): first the route, and then the conditions under which it is valid.
#include "compile/nvrtc/route/route_memory.hpp"

#include <array>
#include <cstring>

#include "cache/keys/manifest.hpp"
#include "cache/store/envelope.hpp"
#include "compile/request/request.hpp"
#include "compile/worker/name_table.hpp"
#include "compile/worker/protocol.hpp"
#include "util/fail.hpp"
#include "util/hash.hpp"
#include "util/lexer.hpp"
#include "util/source_walk.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// The limit for all notes on disk together. Only sources that failed to compile have a note, so this is ample.
constexpr std::uint64_t route_store_bytes = 16 << 20;

/// Returns a key for this exact request, and a key that all sources with the same directives share. With only the
/// shared key, two unrelated sources that have no directives would keep overwriting each other's note.
std::array<std::string, 2> note_keys(const Request& request, const Roots& roots, std::string_view compiler) {
  const Options& options = request.options;
  Fields key;
  key.add("preheat", worker_version()).add("compiler", compiler).add("backend", to_string(request.backend));
  key.add("options",
          fmt::format("{} {} {} {} {} {} {} {}", options.arch, to_string(request.emit), options.std, options.debug,
                      options.fast_math, options.relocatable, options.default_device, options.long_int64));
  for (const std::string& flag : options.flags) key.add("flag", flag);
  for (const Root& root : roots.all()) key.add("root", root.label);
  for (const auto& [name, text] : request.headers) key.add("in-memory header", name).add("text", text);
  walk_source(request.source, [&](const DirectiveLine& directive) {
    const auto& [keyword, rest] = directive;
    if (keyword != "define" && keyword != "pragma") key.add("directive", keyword).add("text", rest);
  });
  Fields own = key;
  own.add("source", request.source).add("kernels", join(request.kernels, "\n")).add("facts", join(request.facts, "\n"));
  for (const auto& [name, value] : options.defines) own.add("-D", name).add("=", value);
  return {own.digest(), key.digest()};
}

/// Returns a `NameTable` of the names whose definition as a macro could change the errors. Those are the names in any
/// directive or macro body, the undefined names, and the names on the lines that had errors.
std::string steering_names(const Request& request, const RouteEvidence& evidence) {
  std::vector<std::uint32_t> hashes{0};  // An empty table would hold every name.
  const auto add_name = [&](std::string_view name) { hashes.push_back(NameTable::hash(name)); };
  const auto add_directives = [&](std::string_view text) {
    walk_source(text, [&](const DirectiveLine& directive) {
      auto [keyword, rest] = directive;
      if (keyword == "define") rest.remove_prefix(leading_identifier(rest).size());
      if (keyword != "pragma") for_each_identifier(rest, add_name);
    });
  };
  std::ranges::for_each(evidence.names, add_name);
  for (const std::string& line : evidence.lines) for_each_identifier(line, add_name);
  add_directives(request.source);
  for (const auto& header : request.headers) add_directives(header.second);
  for (const auto& define : request.options.defines) for_each_identifier(define.second, add_name);
  for (const HeaderFile& file : evidence.headers.files)
    add_directives(read_file_or_empty(request.directory / file.path));
  return NameTable::encode(std::move(hashes));
}

/// Returns a digest of the request's -D options and #define lines for the macros that `steering` may hold.
std::string steering_macros(const Request& request, const NameTable& steering) {
  Fields macros;
  for (const auto& [name, value] : request.options.defines) {
    if (steering.may_hold(leading_identifier(name))) macros.add("-D", name).add("=", value);
  }
  walk_source(request.source, [&](const DirectiveLine& directive) {
    const auto& [keyword, rest] = directive;
    if (keyword == "define" && steering.may_hold(leading_identifier(rest))) macros.add("#define", rest);
  });
  return macros.digest();
}

/// Counts a name's occurrences in the request. If the count for an undefined name changes, the source may now declare
/// it.
std::uint64_t count_mentions(const Request& request, std::string_view name) {
  std::uint64_t count = 0;
  const auto visit = [&](std::string_view word) { count += word == name ? 1 : 0; };
  for_each_identifier(request.source, visit);
  for (const auto* expressions : {&request.kernels, &request.facts}) {
    for (const std::string& expression : *expressions) for_each_identifier(expression, visit);
  }
  return count;
}

std::string write_note(const Request& request, const Roots& roots, const Route& route, const RouteEvidence& evidence) {
  Fields note;
  note.add("nvcc", route.nvcc_reason).add("int128", route.int128 ? 1U : 0U);
  note.add("device runtime", route.device_runtime ? 1U : 0U).add("hosted", route.hosted ? 1U : 0U);
  for (const std::string& header : route.implicit_headers) note.add("implicit header", header);

  const std::string steering = evidence.blames_any_macro ? "" : steering_names(request, evidence);
  note.add("steering names", steering).add("macros", steering_macros(request, NameTable(steering)));
  for (const std::string& line : evidence.lines) note.add("line", line);
  for (const std::string& name : evidence.names)
    note.add("name", fmt::format("{} {}", name, count_mentions(request, name)));
  const Manifest headers = list_headers(request, roots, evidence.headers);
  note.add("headers", headers.text);
  note.add("stamps",
           {reinterpret_cast<const char*>(headers.stamps.data()), headers.stamps.size() * sizeof(std::uint64_t)});
  return note.text();
}

/// Returns a note's route and adds to `evidence`, or returns nothing if the note is not valid for `request`.
std::optional<Route> read_note(std::string_view text, const Request& request, const Roots& roots,
                               RouteEvidence& evidence) {
  const std::vector<Field> note = parse_fields(text);
  if (value_of(note, "macros") != steering_macros(request, NameTable(value_of(note, "steering names"))))
    return std::nullopt;
  Route route{.nvcc_reason = std::string(value_of(note, "nvcc")),
              .int128 = value_of(note, "int128") == "1",
              .hosted = value_of(note, "hosted") == "1",
              .device_runtime = value_of(note, "device runtime") == "1"};
  const std::string source = tokens_of(request.source);
  for (const auto& [label, value] : note) {
    if (label == "implicit header") route.implicit_headers.emplace(value);
    if (label == "line" && !contains(source, value)) return std::nullopt;
    const std::string_view name = value.substr(0, value.find(' '));
    if (label == "name" && value != fmt::format("{} {}", name, count_mentions(request, name))) return std::nullopt;
  }
  const std::string_view stamp_bytes = value_of(note, "stamps");
  Stamps stamps(stamp_bytes.size() / sizeof(std::uint64_t));
  if (!stamps.empty()) std::memcpy(stamps.data(), stamp_bytes.data(), stamps.size() * sizeof(std::uint64_t));
  if (!find_change(value_of(note, "headers"), roots, stamps).empty()) return std::nullopt;

  evidence.blames_any_macro = value_of(note, "steering names").empty();
  for (const auto& [label, value] : note) {
    if (label == "line") evidence.lines.emplace(value);
    if (label == "name") evidence.names.emplace(value.substr(0, value.find(' ')));
  }
  return route;
}

}  // namespace

std::unique_ptr<DiskStore> open_route_store(const fs::path& cache_dir) {
  return std::make_unique<DiskStore>(cache_dir / "routes", route_store_bytes,
                                     [] { return std::vector<EvictionCandidate>(); });
}

RouteMemory::RouteMemory(const Config& config) : memory_(route_store_bytes / 8) {
  // Like a PCH, a note speeds up compiles and holds no result. So it is kept on disk if either results or PCH files
  // are.
  if (!config.cache_dir.empty() && (config.cache || config.pch == PchMode::automatic))
    disk_ = open_route_store(config.cache_dir);
}

std::optional<Route> RouteMemory::recall(const Request& request, const Roots& roots, std::string_view compiler,
                                         RouteEvidence& evidence) {
  for (const std::string& key : note_keys(request, roots, compiler)) {
    for (Store* store : std::array<Store*, 2>{&memory_, disk_.get()}) {
      try {
        const std::optional<std::string> bytes = store != nullptr ? store->get(key) : std::nullopt;
        std::optional<Route> route = bytes ? read_note(unwrap(key, *bytes), request, roots, evidence) : std::nullopt;
        if (!route) continue;
        if (disk_) disk_->mark_used(key);
        return route;
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the route is found again, and its note written anew
      }
    }
  }
  return std::nullopt;
}

RouteNote::RouteNote(const Request& request, const Roots& roots, std::string_view compiler, const Route& route,
                     const RouteEvidence& evidence)
    : text(write_note(request, roots, route, evidence)) {
  const auto [own, shared] = note_keys(request, roots, compiler);
  keys = evidence.blames_whole_request ? std::vector{own} : std::vector{own, shared};
}

void RouteMemory::remember(const RouteNote& note) {
  for (const std::string& key : note.keys) {
    const std::string bytes = wrap(key, note.text);
    memory_.put(key, bytes);
    try {
      if (disk_) disk_->put(key, bytes);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the caches warn of a folder that cannot be written
    }
  }
}

}  // namespace preheat
