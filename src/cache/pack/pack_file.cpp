#include "cache/pack/pack_file.hpp"

#include <fcntl.h>

#include <algorithm>

#include "cache/artifact/artifact_format.hpp"
#include "cache/pack/pack_format.hpp"
#include "cache/store/envelope.hpp"
#include "cuda/toolchain/enum_names.hpp"
#include "util/fail.hpp"
#include "util/fields.hpp"
#include "util/hash.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// A pack up to this size is checked in full when it is opened, since that takes no longer than opening it.
constexpr std::uint64_t max_size_checked_at_open = 1 << 20;

/// No real request has this many images. The limit ends the loop if a damaged index leads in a circle.
constexpr std::size_t max_images_per_request = 1000;

/// Reads a 32-bit number from SQLite's file header, which has the page count at offset 28, `user_version` at 60 and
/// `application_id` at 68.
std::uint64_t big_endian(std::string_view head, std::size_t offset) {
  std::uint64_t value = 0;
  for (const char byte : head.substr(offset, 4)) value = (value << 8) | static_cast<unsigned char>(byte);
  return value;
}

/// Throws unless keys come in ascending order. That also ends a scan that a damaged table would lead in a circle.
void check_ascending(std::string& previous, const std::string& key) {
  if (key <= previous) reject("its keys are out of order");
  previous = key;
}

TuningRecord read_tuning(const std::string& key, std::string_view wrapped) {
  TuningRecord record = TuningRecord::decode(unwrap(key, wrapped));
  if (record.key() != key) reject("a tuning record does not match its key");
  return record;
}

}  // namespace

template <class Use>
auto PackFile::with_damage_errors(Use use) const {
  try {
    return use();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::pack) throw;
    fail(ErrorKind::pack, "the pack {} is damaged: {}", name_, error.message());
  }
}

PackFile::PackFile(const fs::path& path) : name_(path), fd_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (!fd_ || ::fstat(fd_.get(), &status) != 0)
    fail(ErrorKind::pack, "cannot read the pack {}: {}", name_, describe_errno(errno));
  if (!S_ISREG(status.st_mode)) fail(ErrorKind::pack, "the pack {} is not a plain file", name_);
  std::error_code ignored;
  open([&] { return Database::read(fs::absolute(path, ignored)); }, static_cast<std::uint64_t>(status.st_size));
}

PackFile::PackFile(std::string name, std::string_view bytes, std::shared_ptr<const void> owner)
    : name_(std::move(name)), bytes_(bytes), owner_(std::move(owner)) {
  open([&] { return Database::read_memory(bytes); }, bytes.size());
}

void PackFile::open(const std::function<Database()>& open_database, std::uint64_t size) {
  const std::string head = read(0, 100);
  if (head.size() < 100 || !head.starts_with("SQLite format 3") ||
      big_endian(head, 68) != pack_format::application_id) {
    fail(ErrorKind::pack, "{} is not a pack, or is damaged", name_);
  }
  version_ = big_endian(head, 60);
  if (version_ < 1 || version_ > pack_format::version) {
    fail(ErrorKind::pack,
         "the pack {} is damaged, or needs a newer preheat: its format is version {}, and this one reads up to {}",
         name_, version_, pack_format::version);
  }
  with_damage_errors([&] {
    if (const std::uint64_t stated = big_endian(head, 28) * pack_format::page_size; stated != size)
      reject("it has {} bytes, and should have {}", size, stated);
    if (size <= max_size_checked_at_open) verify_checksum();
    database_ = std::make_unique<Database>(open_database());
    Database::Rows tables = database_->query("SELECT sql FROM sqlite_master");
    const auto is_next = [&](std::string_view statement) { return tables.next() && tables.text(0) == statement; };
    if (!std::ranges::all_of(pack_format::schema_of(version_), is_next) || tables.next())
      reject("its tables are not those of a version {} pack", version_);
  });
}

std::string PackFile::read(std::uint64_t offset, std::size_t size) const {
  return fd_ ? read_part(fd_, offset, size) : std::string(bytes_.substr(std::min(offset, bytes_.size()), size));
}

void PackFile::verify_checksum() const {
  with_damage_errors([&] {
    const auto sums =
        pack_format::file_checksum([&](std::uint64_t offset, std::size_t size) { return read(offset, size); });
    if (sums.stated != sums.actual) reject("its checksum is wrong");
  });
}

void PackFile::check_structure() const {
  verify_checksum();
  with_damage_errors([&] {
    Database::Rows verdict = database_->query("PRAGMA integrity_check(1)");
    if (verdict.next() && verdict.text(0) != "ok") reject("{}", verdict.text(0));
    if (database_->query("SELECT 1 FROM images WHERE key NOT IN (SELECT key FROM requests)").next())
      reject("an image has no request");
  });
  static_cast<void>(tunings());
}

PackFile::Images PackFile::images_of(const std::string& key) const {
  return with_damage_errors([&] {
    Images images{key, {}, {}};
    for (auto rows = database_->query("SELECT id, arch, emit, cuda_version FROM images WHERE key = ?", {key});
         rows.next();) {
      if (images.ids.size() == max_images_per_request) reject("a request has too many images");
      images.ids.push_back(rows.number(0));
      images.kinds.push_back({Target::parse(rows.text(1)), parse_emit(rows.text(2), "the kind of code"),
                              static_cast<int>(rows.number(3))});
    }
    return images;
  });
}

Artifact::Contents PackFile::artifact(const Images& images, std::size_t index) const {
  return with_damage_errors([&] {
    Database::Rows row = database_->query("SELECT artifact FROM images WHERE id = ?", {images.ids.at(index)});
    if (!row.next()) reject("an image is missing");
    const ImageKind& kind = images.kinds.at(index);
    Artifact::Contents contents = decode_artifact(unwrap(pack_format::envelope_key(images.key, kind), row.text(0)));
    if (contents.arch != kind.target.real() || contents.emit != kind.emit) reject("an image is not of its stated kind");
    return contents;
  });
}

PackImage PackFile::image(const Images& images, std::size_t index) const {
  return with_damage_errors([&] {
    Database::Rows row = database_->query(
        "SELECT listing FROM headers WHERE id = (SELECT headers FROM images WHERE id = ?)", {images.ids.at(index)});
    if (!row.next()) reject("a list of headers is missing");
    return PackImage{fields_of(images.key), artifact(images, index), unwrap("headers", row.text(0))};
  });
}

std::string PackFile::fields_of(const std::string& key) const {
  return with_damage_errors([&] {
    Database::Rows row = database_->query("SELECT fields FROM requests WHERE key = ?", {key});
    std::string fields = row.next() ? row.text(0) : "";
    if (digest(fields) != key) reject("a request does not match its key");
    parse_fields(fields);
    return fields;
  });
}

std::vector<std::string> PackFile::keys_with_kernel(std::string_view expression) const {
  return with_damage_errors([&] {
    std::vector<std::string> keys;
    std::string previous;
    for (auto rows = database_->query("SELECT key FROM kernels WHERE expression = ?", {expression}); rows.next();) {
      check_ascending(previous, keys.emplace_back(rows.text(0)));
    }
    return keys;
  });
}

void PackFile::for_each_request(const std::function<void(const std::string&, const std::string&)>& visit) const {
  Database::Rows rows = with_damage_errors([&] { return database_->query("SELECT key, fields FROM requests"); });
  std::string key;
  std::string fields;
  const auto advance = [&] {
    if (!rows.next()) return false;
    check_ascending(key, rows.text(0));
    fields = rows.text(1);
    if (digest(fields) != key) reject("a request does not match its key");
    parse_fields(fields);
    return true;
  };
  while (with_damage_errors(advance)) visit(key, fields);
}

std::optional<TuningRecord> PackFile::tuning(const std::string& key) const {
  return with_damage_errors([&]() -> std::optional<TuningRecord> {
    if (version_ == 1) return std::nullopt;
    Database::Rows row = database_->query("SELECT record FROM tunings WHERE key = ?", {key});
    return row.next() ? std::optional(read_tuning(key, row.text(0))) : std::nullopt;
  });
}

std::vector<TuningRecord> PackFile::tunings() const {
  return with_damage_errors([&] {
    std::vector<TuningRecord> records;
    if (version_ == 1) return records;
    std::string key;
    for (auto rows = database_->query("SELECT key, record FROM tunings"); rows.next();) {
      check_ascending(key, rows.text(0));
      records.push_back(read_tuning(key, rows.text(1)));
    }
    return records;
  });
}

void PackFile::offer(std::int64_t id, std::shared_ptr<const Artifact::Contents> contents) const {
  const std::scoped_lock lock(process_mutex());
  offered_[id] = std::move(contents);
}

std::shared_ptr<const Artifact::Contents> PackFile::take_offered(std::int64_t id) const {
  const std::scoped_lock lock(process_mutex());
  auto node = offered_.extract(id);
  return node ? std::move(node.mapped()) : nullptr;
}

std::string PackFile::Images::mismatches(const WantedImage& wanted) const {
  std::vector<std::string> reasons(kinds.size());
  std::ranges::transform(kinds, reasons.begin(), [&](const ImageKind& kind) {
    return fmt::format("its {} {}", kind.describe(), wanted.mismatch(kind));
  });
  return join(reasons, "; ");
}

}  // namespace preheat
