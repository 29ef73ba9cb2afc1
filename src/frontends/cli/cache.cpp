// The commands `cache stats`, `cache prune`, `cache verify` and `explain`.
#include "compile/housekeeping.hpp"
#include "compile/internal_compiler.hpp"
#include "frontends/cli/commands.hpp"
#include "frontends/cli/output.hpp"
#include "util/fields.hpp"
#include "util/hash.hpp"
#include "util/strings.hpp"

namespace preheat::cli {
namespace {

Json usage_json(const Config& config, const CacheUsage& usage) {
  return {{"ok", true},
          {"directory", config.cache_dir.native()},
          {"entries", usage.entries},
          {"bytes", usage.result_bytes + usage.pch_bytes},
          {"result_bytes", usage.result_bytes},
          {"pch_files", usage.pch_files},
          {"pch_bytes", usage.pch_bytes},
          {"limit", config.cache_size}};
}

std::string usage_text(const Config& config, const CacheUsage& usage) {
  return fmt::format("{}: {} results in {}, and {} PCH files in {}; the limit is {}", config.cache_dir.native(),
                     usage.entries, format_bytes(usage.result_bytes), usage.pch_files, format_bytes(usage.pch_bytes),
                     format_bytes(config.cache_size));
}

/// Adds a key's digest and its labelled fields to both forms of the output. `fields` is empty if there is no such key.
void show_key(const char* name, const std::string& fields, Json& json, std::string& text) {
  json[fmt::format("{}_key", name)] = fields.empty() ? Json() : Json(digest(fields));
  Json& labelled = json[fmt::format("{}_fields", name)] = Json::object();
  if (!fields.empty()) text += fmt::format("{} key {}\n", name, digest(fields));
  for (const auto& [label, value] : parse_fields(fields)) {
    labelled[std::string(label)].push_back(value);
    text += fmt::format("  {:<18}{}\n", label, value);
  }
}

}  // namespace

int cache_stats(const CommonFlags& common) {
  const Config config(common.settings);
  const CacheUsage usage = measure_cache(config);
  print_result(common.json, usage_json(config, usage), usage_text(config, usage));
  return exit_done;
}

int cache_prune(const CommonFlags& common, std::optional<std::uint64_t> size) {
  const Config config(common.settings);
  const CacheUsage before = measure_cache(config);
  shrink_cache(config, size.value_or(config.cache_size));
  const CacheUsage usage = measure_cache(config);
  const auto removed = [](std::uint64_t was, std::uint64_t is) { return was - std::min(was, is); };
  const std::uint64_t freed = removed(before.result_bytes + before.pch_bytes, usage.result_bytes + usage.pch_bytes);
  if (freed == 0 && usage.result_bytes + usage.pch_bytes > size.value_or(config.cache_size)) {
    fail(ErrorKind::system, "cannot remove files from {}; is it read-only?", config.cache_dir.native());
  }
  Json result = usage_json(config, usage);
  result["removed"] = removed(before.entries, usage.entries);
  result["freed_bytes"] = freed;
  print_result(common.json, result, fmt::format("freed {}\n{}", format_bytes(freed), usage_text(config, usage)));
  return exit_done;
}

int cache_verify(const CommonFlags& common) {
  const Config config(common.settings);
  const std::vector<std::string> damaged = verify_cache(config);
  const std::uint64_t entries = measure_cache(config).entries;
  Json result{{"ok", damaged.empty()}, {"entries", entries}, {"damaged", damaged}};
  std::string text = fmt::format("{} results are whole", entries);
  if (!damaged.empty()) {
    result["error"] = fmt::format("{} files were damaged, and will be made again", damaged.size());
    text = fmt::format("{}\n{}; {}", join(damaged, "\n"), result["error"].get<std::string>(), text);
  }
  print_result(common.json, result, text);
  return damaged.empty() ? exit_done : exit_failed;
}

int explain(const CommonFlags& common) {
  const Explanation explanation = InternalCompiler(Compiler(common.settings)).explain(common.request());
  const bool hit = explanation.origin != Origin::compiler;
  Json result{{"ok", true}, {"hit", hit}, {"origin", to_string(explanation.origin)}, {"reason", explanation.reason}};
  std::string text;
  show_key("request", explanation.request_fields, result, text);
  show_key("build", explanation.build_fields, result, text);
  text += hit ? fmt::format("hit: {}", to_string(explanation.origin)) : "miss";
  if (!explanation.reason.empty()) text += (hit ? "; before that, " : ": ") + explanation.reason;
  print_result(common.json, result, text);
  return exit_done;
}

}  // namespace preheat::cli
