#include "cache/result_cache.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <cstring>

#include "cache/artifact/artifact_format.hpp"
#include "cache/keys/keys.hpp"
#include "cache/store/envelope.hpp"
#include "util/count.hpp"
#include "util/fail.hpp"

namespace preheat {
namespace {

// A hit in memory saves only the reading of a file, so that store is small, unless there is no file to read.
constexpr std::uint64_t memory_beside_disk = 2 << 20;
constexpr std::uint64_t memory_alone = 24 << 20;

/// `explain_miss` reads only this many of the most recently used entries, so that it is quick in a large cache.
constexpr std::size_t most_compared = 5000;

constexpr std::string_view stamps_suffix = ".stamps";

/// Stamps hold inode numbers, which mean something only on the machine that took them. So they are stored apart from
/// the entry, under a name that depends on the host and on where the roots lie.
std::string stamps_name(const std::string& manifest, const Roots& roots) {
  utsname system{};
  ::uname(&system);
  Fields key;
  key.add("host", system.nodename).add("manifest", manifest);
  for (const Root& root : roots.all()) key.add(root.label, root.absolute);
  return key.digest().append(stamps_suffix);
}

Stamps load_stamps(Store& store, const std::string& name) {
  try {
    const std::optional<std::string> wrapped = store.get(name);
    const std::string bytes = wrapped ? unwrap(name, *wrapped) : "";
    Stamps stamps(bytes.size() / sizeof(std::uint64_t));
    if (!stamps.empty()) std::memcpy(stamps.data(), bytes.data(), stamps.size() * sizeof(std::uint64_t));
    return stamps;
  } catch (const Error&) {
    return {};
  }
}

bool is_as_expected(const Artifact::Contents& contents, const CacheKey& key) {
  const auto is_there = [&](const std::string& kernel) {
    return contents.kernels.contains(kernel) || contents.lowered_names.contains(kernel);
  };
  return contents.emit == key.emit && contents.arch == key.arch && std::ranges::all_of(key.kernels, is_there);
}

void note_damage(const Error& error, MissReasons& reasons) {
  reasons.add("its entry was damaged: " + error.message());
  count(&Counters::cache_damaged);
}

}  // namespace

ResultCache::ResultCache(const Config& config, Warnings& warnings, std::unique_ptr<DiskStore> disk)
    : warnings_(warnings),
      memory_(config.cache_dir.empty() ? memory_alone : memory_beside_disk),
      disk_(std::move(disk)) {
  if (config.cache && !config.remote.host.empty()) remote_ = std::make_unique<Remote>(config, warnings);
}

std::optional<Result> ResultCache::find_local(const CacheKey& key, MissReasons& reasons) {
  std::optional<Result> result;
  if (const auto entry = load(memory_, key, reasons)) result = choose_version(*entry, key, Origin::memory, reasons);
  if (const auto entry = !result && disk_ ? load(*disk_, key, reasons) : std::nullopt) {
    result = choose_version(*entry, key, Origin::disk, reasons);
    if (result) memory_.put(key.digest, entry->wrapped);
  }
  if (result && disk_) disk_->mark_used(key.digest);
  return result;
}

std::optional<Result> ResultCache::find_remote(const CacheKey& key, MissReasons& reasons) {
  if (!remote_ || !key.may_leave_machine) return std::nullopt;
  std::string trouble;
  const std::optional<CacheEntry> entry = remote_->get(key.digest, trouble);
  reasons.add(trouble);
  std::optional<Result> result = entry ? choose_version(*entry, key, Origin::remote, reasons) : std::nullopt;
  if (result) merge_and_store(key, {key.fields, {{result->manifest, encode_artifact(result->contents)}}}, reasons);
  return result;
}

bool ResultCache::publish(const CacheKey& key, const Artifact::Contents& contents, Manifest manifest,
                          MissReasons& reasons) {
  if (reasons.text.empty()) reasons.add("the request is new");
  std::string why_not = std::move(manifest.uncacheable_reason);
  if (why_not.empty()) {
    why_not = check_manifest(manifest.text, key.roots, std::move(manifest.stamps));
    if (!why_not.empty()) why_not += " during the compile";
  }
  if (!why_not.empty()) {
    reasons.add("not stored, since " + why_not);
    return false;
  }
  CacheEntry entry{key.fields, {{std::move(manifest.text), encode_artifact(contents)}}};
  if (!merge_and_store(key, entry, reasons)) return false;
  if (remote_ && key.may_leave_machine) remote_->upload(key.digest, std::move(entry));
  return true;
}

std::optional<CacheEntry> ResultCache::load(Store& store, const CacheKey& key, MissReasons& reasons) {
  std::optional<std::string> bytes;
  try {
    bytes = store.get(key.digest);
    if (!bytes) return std::nullopt;
    CacheEntry entry = CacheEntry::decode(key.digest, *bytes);
    entry.wrapped = std::move(*bytes);
    return entry;
  } catch (const Error& error) {
    if (!bytes) {  // An I/O error says nothing of the file's content, so the file stays.
      reasons.add(error.message());
      return std::nullopt;
    }
    note_damage(error, reasons);
    if (disk_) disk_->remove(key.digest);
    return std::nullopt;
  }
}

std::optional<Result> ResultCache::choose_version(const CacheEntry& entry, const CacheKey& key, Origin origin,
                                                  MissReasons& reasons) {
  reasons.entry_exists = true;
  for (const CacheEntry::Version& version : entry.versions) {
    try {
      if (const std::string change = check_manifest(version.manifest, key.roots, {}); !change.empty()) {
        if (&version == entry.versions.data()) reasons.add(change);  // The newest version is the one to compare with.
        continue;
      }
      Artifact::Contents contents = decode_artifact(version.artifact);
      if (!is_as_expected(contents, key)) reject("it is not what was asked for");
      return Result{origin, std::move(contents), version.manifest};
    } catch (const Error& error) {
      note_damage(error, reasons);
    }
  }
  return std::nullopt;
}

std::string ResultCache::check_manifest(const std::string& manifest, const Roots& roots, Stamps stamps) {
  if (manifest.empty()) return {};
  const std::string name = stamps_name(manifest, roots);
  Stamps noted = load_stamps(memory_, name);
  if (noted.empty() && disk_) noted = load_stamps(*disk_, name);
  if (stamps.empty()) stamps = noted;
  std::string change = find_change(manifest, roots, stamps);
  if (!change.empty() || std::ranges::count(stamps, 0) == std::ssize(stamps)) return change;
  if (stamps != noted) {
    write_record(name, {reinterpret_cast<const char*>(stamps.data()), stamps.size() * sizeof(std::uint64_t)});
  } else if (disk_) {
    disk_->mark_used(name);
  }
  return {};
}

bool ResultCache::merge_and_store(const CacheKey& key, CacheEntry entry, MissReasons& reasons) {
  if (auto older = disk_ ? load(*disk_, key, reasons) : std::nullopt) entry.merge_older(std::move(*older));
  if (auto older = load(memory_, key, reasons)) entry.merge_older(std::move(*older));
  try {
    write(key.digest, entry.encode());
    count(&Counters::cache_stores);
    return true;
  } catch (const Error& error) {
    reasons.add("not stored, since " + error.message());
    return false;
  }
}

void ResultCache::write_record(const std::string& name, std::string_view text) { write(name, wrap(name, text)); }

std::optional<std::string> ResultCache::read_record(const std::string& name) {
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

void ResultCache::write(const std::string& name, const std::string& bytes) {
  try {
    if (!disk_) fail(ErrorKind::system, "there is no cache directory, since HOME is not set");
    disk_->put(name, bytes);
  } catch (const Error& error) {
    memory_.set_cap(memory_alone);
    count(&Counters::cache_write_failures);
    // Stamps only save a few ms, so a read-only cache serves its hits in silence.
    if (!name.ends_with(stamps_suffix)) {
      warnings_.once(
          "directory",
          error.message() + "; results last only as long as this process (PREHEAT_CACHE_DIR chooses the place)");
    }
  }
  memory_.put(name, bytes);
}

fs::path ResultCache::make_lock_folder() const {
  if (!disk_) return {};
  fs::path folder = disk_->folder() / "locks";
  std::error_code ignored;  // Where no lock can be had, everyone leads.
  fs::create_directories(folder, ignored);
  return folder;
}

std::string ResultCache::explain_miss(const CacheKey& key) const {
  std::vector<DiskStore::Item> items = disk_ ? disk_->list() : std::vector<DiskStore::Item>();
  std::ranges::sort(items, {}, &DiskStore::Item::age);
  items.resize(std::min(items.size(), most_compared));
  NearestKey nearest(key.fields);
  for (const DiskStore::Item& item : items) {
    try {
      if (item.key == key.digest) continue;
      const std::string fields = CacheEntry::decode(item.key, disk_->get(item.key).value_or("")).fields;
      // An entry that was made from no file, as an outside producer's is, says nothing about a source.
      if (!value_of(parse_fields(fields), "file").empty()) nearest.consider(fields);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): stamps and damaged entries are no guide
    }
  }
  const std::string described = nearest.describe();
  return described.empty() ? "the cache is empty" : "the cache has no entry for it; " + described;
}

}  // namespace preheat
