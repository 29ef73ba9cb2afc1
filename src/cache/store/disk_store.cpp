#include "cache/store/disk_store.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <thread>

#include "cache/store/envelope.hpp"
#include "util/count.hpp"
#include "util/fail.hpp"
#include "util/hash.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

constexpr double litter_age = 3600;

/// The total drifts where locks do not work, so writers count afresh this often for each cap's worth of bytes.
constexpr std::uint64_t recounts_per_cap = 16;

std::string ledger_line(std::uint64_t total) {
  return fmt::format("{:020} {:016x}\n", total, checksum(std::to_string(total)));
}

/// A stopped process may hold the lock, so it goes on without one after a moment.
Fd open_ledger(const fs::path& folder) {
  Fd fd =
      Fd::unshared([&] { return ::open((folder / "size").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666); });
  for (int attempt = 0; attempt < 20 && ::flock(fd.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++attempt) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return fd;
}

}  // namespace

std::optional<std::string> DiskStore::get(const std::string& key) {
  const fs::path path = path_of(key);
  const Fd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!fd && (errno == ENOENT || errno == ENOTDIR)) return std::nullopt;
  if (!fd) fail_errno("cannot read {}", path.native());
  return read_all(fd, largest_stored, path.native());  // An eviction meanwhile takes only the name away.
}

void DiskStore::put(const std::string& key, std::string_view bytes) {
  const fs::path path = path_of(key);
  if (bytes.size() > cap_) return;
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) fail(ErrorKind::system, "cannot write to {}: {}", folder_.native(), error.message());
  struct stat before{};
  ::stat(path.c_str(), &before);
  write_file(path, bytes);
  touch(path);

  const auto total = account(static_cast<std::int64_t>(bytes.size()) - before.st_size);
  const bool due = checksum(random_name()) % cap_ < recounts_per_cap * bytes.size();
  // A tenth is freed at a time, so that a full cache is not counted at every write.
  if (!total || due || *total + total_size(neighbours_()) > cap_)
    recount(cap_, std::max<std::uint64_t>(cap_ - (cap_ / 10), bytes.size()));
}

void DiskStore::remove(const std::string& key) const { ::unlink(path_of(key).c_str()); }

std::optional<std::uint64_t> DiskStore::account(std::int64_t change) const {
  const Fd ledger = open_ledger(folder_);
  std::string line(ledger_line(0).size(), '\0');
  read_at(ledger.get(), line, 0);
  auto total = parse_unsigned(std::string_view(line).substr(0, line.find(' ')));
  if (!total || line != ledger_line(*total)) return std::nullopt;
  *total += static_cast<std::uint64_t>(change);
  return write_all(ledger.get(), ledger_line(*total)) ? total : std::nullopt;
}

std::vector<DiskStore::Item> DiskStore::list() const {
  std::vector<Item> items;
  for (const std::string& shard : list_directory(folder_)) {
    const bool locks = shard == "locks";
    if (!locks && (shard.size() != 2 || hex_digits(shard) != 2)) continue;
    for (std::string& name : list_directory(folder_ / shard)) {
      const fs::path path = folder_ / shard / name;
      struct stat status{};
      if (::lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
      const double age = seconds_since(status.st_mtim);
      const bool keyed = hex_digits(name) == 64;
      if (keyed && name.starts_with(shard)) {
        items.push_back({std::move(name), age, static_cast<std::uint64_t>(status.st_size)});
      } else if (age > litter_age && ((keyed && locks) || (name.starts_with('.') && name.ends_with(".tmp")))) {
        ::unlink(path.c_str());
      }
    }
  }
  return items;
}

void DiskStore::shrink_to(std::uint64_t size) const { recount(size, size); }

void DiskStore::recount(std::uint64_t limit, std::uint64_t size) const {
  const std::vector<Item> items = list();
  std::vector<Occupant> occupants = neighbours_();
  std::uint64_t total = 0;
  for (const Item& item : items) {
    total += item.size;
    occupants.push_back({item.age, item.size, [&] {
                           remove(item.key);
                           total -= item.size;
                           count(&Counters::cache_evictions);
                         }});
  }
  // Where only the speculative take it past the limit, only they go.
  const std::uint64_t all = total_size(occupants);
  const std::uint64_t wanted = all - speculative_size(occupants);
  if (limit == 0 || all > limit) evict_oldest(std::move(occupants), wanted > limit ? size : std::max(size, wanted));
  write_all(open_ledger(folder_).get(), ledger_line(total));
}

}  // namespace preheat
