#include "cache/result_cache.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <cstring>

#include "cache/artifact/artifact_format.hpp"
#include "cache/keys/keys.hpp"
#include "cache/store/envelope.hpp"
#include "compile/nvrtc/call/invocation.hpp"
#include "compile/nvrtc/call/verbatim.hpp"
#include "compile/nvrtc/pch/domain.hpp"
#include "compile/request/request.hpp"
#include "cuda/toolchain/options.hpp"
#include "cuda/types/signature.hpp"
#include "util/count.hpp"
#include "util/hash.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

// Memory saves only the reading of a file, so it is small, unless there is no file to read.
constexpr std::uint64_t memory_beside_disk = 2 << 20;
constexpr std::uint64_t memory_alone = 24 << 20;

/// `explain` reads this many of the most recently used entries.
constexpr std::size_t most_compared = 5000;

/// These make the compiler read or write files that it does not show us, or print what differs each time.
std::string uncacheable_flag(const Unit& unit) {
  std::vector<Flag> flags = parse_flags(unit.request.options.flags);
  std::ranges::move(flags_in_variable(unit.environment, "NVRTC_APPEND_FLAGS"), std::back_inserter(flags));
  // Under NVRTC, nvcc's own flags do nothing.
  if (unit.request.backend != Backend::nvcc)
    std::erase_if(flags, [](const Flag& flag) { return flag.has(trait::nvcc_only); });
  const Flag* flag = find_flag(flags, trait::no_cache);
  return flag != nullptr ? std::string(flag->spelling()) : "";
}

std::string our_defaults() {
  const Request plain{.options = {.arch = "sm_90"}};
  return digest(join(compiler_flags(plain, {}, {}), " ").append(probe_header())).substr(0, 12);
}

/// Stamps mean something only on the machine that took them.
std::string stamps_key(const std::string& manifest, const Roots& roots) {
  utsname system{};
  ::uname(&system);
  Fields key;
  key.add("host", system.nodename).add("manifest", manifest);
  for (const Root& root : roots.all()) key.add(root.label, root.absolute);
  return key.digest() + ".stamps";
}

Stamps load_stamps(Store& store, const std::string& key) {
  try {
    const std::optional<std::string> wrapped = store.get(key);
    const std::string bytes = wrapped ? unwrap(key, *wrapped) : "";
    Stamps stamps(bytes.size() / sizeof(std::uint64_t));
    if (!stamps.empty()) std::memcpy(stamps.data(), bytes.data(), stamps.size() * sizeof(std::uint64_t));
    return stamps;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

std::unique_ptr<DiskStore> open_disk_store(const fs::path& cache_dir, std::uint64_t cap) {
  return std::make_unique<DiskStore>(cache_dir / "results", cap,
                                     [root = cache_dir / "pch"] { return pch_occupants(root); });
}

Cache::Cache(const Config& config, Warnings& warnings)
    : config_(config), warnings_(warnings), memory_(config.cache_dir.empty() ? memory_alone : memory_beside_disk) {
  if (!config.cache) return;
  if (!config.cache_dir.empty()) disk_ = open_disk_store(config.cache_dir, config.cache_size);
  if (!config.remote.host.empty()) remote_ = std::make_unique<Remote>(config, warnings);
}

void Cache::assign_key(Order& order, const Toolchain& toolchain) const {
  const std::string flag = order.link ? "" : uncacheable_flag(order.unit);
  if (!config_.cache) order.note("the cache is off");
  if (!flag.empty()) order.note(fmt::format("the flag {} rules out caching", flag));
  if (!config_.cache || !flag.empty() || order.direct) return;
  Fields tools;
  if (order.link) {
    tools = order.link->key().add("linker", build_id_of({toolchain.cuda.nvjitlink}));
  } else if (order.nvcc) {
    tools = order.nvcc->key();
  } else {
    tools.add("compiler", toolchain.build_id);
  }
  tools.add("preheat", fmt::format("{} {}", worker_version(), our_defaults()));
  for (const std::string& variable : order.unit.environment) tools.add("variable", variable);
  order.key_fields = order.link ? tools.text() : build_key(order.unit.request, order.roots, tools).text();
  order.key = digest(order.key_fields);
}

std::string Cache::check(const std::string& manifest, const Order& order, Stamps stamps) {
  if (manifest.empty()) return {};
  const std::string key = stamps_key(manifest, order.roots);
  Stamps noted = load_stamps(memory_, key);
  if (noted.empty() && disk_) noted = load_stamps(*disk_, key);
  if (stamps.empty()) stamps = noted;
  std::string change = find_change(manifest, order.unit.request, order.roots, stamps);
  if (!change.empty() || std::ranges::count(stamps, 0) == std::ssize(stamps)) return change;
  if (stamps != noted) {
    write(key, wrap(key, {reinterpret_cast<const char*>(stamps.data()), stamps.size() * sizeof(std::uint64_t)}));
  } else if (disk_) {
    disk_->mark_used(key);
  }
  return {};
}

std::optional<CacheEntry> Cache::load(Store& store, Order& order) {
  std::optional<std::string> bytes;
  try {
    bytes = store.get(order.key);
    if (!bytes) return std::nullopt;
    CacheEntry entry = CacheEntry::decode(order.key, *bytes);
    entry.wrapped = std::move(*bytes);
    return entry;
  } catch (const Error& error) {
    if (!bytes) {  // The file may be fine, and stays.
      order.note(error.message());
      return std::nullopt;
    }
    order.note("its entry was damaged: " + error.message());
    count(&Counters::cache_damaged);
    if (disk_) disk_->remove(order.key);
    return std::nullopt;
  }
}

std::optional<Answer> Cache::choose(const CacheEntry& entry, Order& order, Origin origin) {
  const Request& request = order.unit.request;
  order.has_entry = true;
  for (const CacheEntry::Version& version : entry.versions) {
    try {
      if (const std::string change = check(version.manifest, order, {}); !change.empty()) {
        if (&version == entry.versions.data()) order.note(change);
        continue;
      }
      Artifact::Contents contents = decode_artifact(version.artifact);
      const auto is_there = [&](const std::string& kernel) {
        return is_verbatim(request) ? contents.lowered_names.contains(kernel) : contents.kernels.contains(kernel);
      };
      const bool fits = order.link ? contents.emit == Emit::cubin
                                   : contents.emit == request.emit && std::ranges::all_of(request.kernels, is_there);
      if (!fits || contents.arch != request.options.arch) {
        reject("it is not what was asked for");
      }
      return Answer{origin, std::move(contents), version.manifest};
    } catch (const Error& error) {
      order.note("its entry was damaged: " + error.message());
      count(&Counters::cache_damaged);
    }
  }
  return std::nullopt;
}

std::optional<Answer> Cache::find_local(Order& order) {
  if (order.key.empty()) return std::nullopt;
  const Timeline::Phase phase(order.unit.timeline, "cache");
  std::optional<Answer> answer;
  if (const auto entry = load(memory_, order)) answer = choose(*entry, order, Origin::memory);
  if (const auto entry = !answer && disk_ ? load(*disk_, order) : std::nullopt) {
    answer = choose(*entry, order, Origin::disk);
    if (answer) memory_.put(order.key, entry->wrapped);
  }
  if (answer && disk_) disk_->mark_used(order.key);
  return answer;
}

std::optional<Answer> Cache::find_remote(Order& order) {
  if (order.key.empty() || !remote_) return std::nullopt;
  const Timeline::Phase phase(order.unit.timeline, "remote");
  std::string trouble;
  const std::optional<CacheEntry> entry = remote_->get(order.key, trouble);
  order.note(trouble);
  std::optional<Answer> answer = entry ? choose(*entry, order, Origin::remote) : std::nullopt;
  if (answer) keep(order, {order.key_fields, {{answer->manifest, encode_artifact(answer->contents)}}});
  return answer;
}

void Cache::publish(Order& order, const Artifact::Contents& contents, Survey survey) {
  if (order.key.empty()) return;
  if (order.unit.record.cache_reason.empty()) order.note("the request is new");
  std::string obstacle = survey.obstacle;
  if (obstacle.empty()) {
    obstacle = check(survey.manifest, order, std::move(survey.stamps));
    if (!obstacle.empty()) obstacle += " during the compile";
  }
  if (!obstacle.empty()) {
    order.note("not stored, since " + obstacle);
    return;
  }
  CacheEntry entry{order.key_fields, {{std::move(survey.manifest), encode_artifact(contents)}}};
  keep(order, entry);
  if (remote_ && order.stored) remote_->upload(order.key, std::move(entry));
}

void Cache::keep(Order& order, CacheEntry entry) {
  if (auto older = disk_ ? load(*disk_, order) : std::nullopt) entry.keep_from(std::move(*older));
  if (auto older = load(memory_, order)) entry.keep_from(std::move(*older));
  try {
    write(order.key, entry.encode());
    order.stored = true;
    count(&Counters::cache_stores);
  } catch (const Error& error) {
    order.note("not stored, since " + error.message());
  }
}

std::optional<std::string> Cache::read_note(const std::string& name) {
  try {
    const std::optional<std::string> bytes = disk_ ? disk_->get(name) : std::nullopt;
    if (!bytes) return std::nullopt;
    disk_->mark_used(name);
    return unwrap(name, *bytes);
  } catch (const Error&) {
    count(&Counters::cache_damaged);
    return std::nullopt;
  }
}

void Cache::write(const std::string& key, const std::string& bytes) {
  try {
    if (!disk_) fail(ErrorKind::system, "there is no cache directory, since HOME is not set");
    disk_->put(key, bytes);
  } catch (const Error& error) {
    memory_.set_cap(memory_alone);
    count(&Counters::cache_write_failures);
    // Stamps only save a few ms, so a read-only cache serves its hits in silence.
    if (!key.ends_with(".stamps"))
      warnings_.once(
          "directory",
          error.message() + "; results last only as long as this process (PREHEAT_CACHE_DIR chooses the place)");
  }
  memory_.put(key, bytes);
}

std::string Cache::describe_nearest(const Order& order) const {
  if (!disk_ || order.key.empty()) return {};
  std::vector<DiskStore::Item> items = disk_->list();
  std::ranges::sort(items, {}, &DiskStore::Item::age);
  items.resize(std::min(items.size(), most_compared));
  Nearest nearest(order.key_fields);
  for (const DiskStore::Item& item : items) {
    try {
      if (item.key != order.key)
        nearest.consider(CacheEntry::decode(item.key, disk_->get(item.key).value_or("")).fields);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): stamps and damaged entries are no guide
    }
  }
  return nearest.describe();
}

}  // namespace preheat
