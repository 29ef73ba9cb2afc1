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

/// A temporary file or a lock of this age can have no live owner.
constexpr double orphan_age_seconds = 3600;

/// The running total drifts where locks do not work. So each write triggers a recount with a probability in proportion
/// to its size, which comes to this many recounts for each `cap` bytes that are written.
constexpr std::uint64_t recounts_per_cap = 16;

/// The line has a fixed width, so that it can be overwritten in place, and a checksum, which reveals a torn write.
std::string size_file_line(std::uint64_t total) {
  return fmt::format("{:020} {:016x}\n", total, checksum(std::to_string(total)));
}

/// Opens and locks the size file. After 20 ms it goes on without the lock, because the holder may be a stopped process.
Fd open_size_file(const fs::path& folder) {
  Fd fd = Fd::close_on_fork(
      [&] { return ::open((folder / "size").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666); });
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
  return read_all(fd, max_stored_bytes, path.native());  // An eviction meanwhile only unlinks the name.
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

  const auto total = update_size_file(static_cast<std::int64_t>(bytes.size()) - before.st_size);
  const bool recount_due = checksum(random_name()) % cap_ < recounts_per_cap * bytes.size();
  // Evicting down to nine tenths of the cap keeps a full cache from being listed at every write.
  if (!total || recount_due || *total + total_size(list_others_()) > cap_)
    recount_and_evict(cap_, std::max<std::uint64_t>(cap_ - (cap_ / 10), bytes.size()));
}

void DiskStore::remove(const std::string& key) const { ::unlink(path_of(key).c_str()); }

std::optional<std::uint64_t> DiskStore::update_size_file(std::int64_t change) const {
  const Fd size_file = open_size_file(folder_);
  std::string line(size_file_line(0).size(), '\0');
  read_at(size_file.get(), line, 0);
  auto total = parse_unsigned(std::string_view(line).substr(0, line.find(' ')));
  if (!total || line != size_file_line(*total)) return std::nullopt;
  *total += static_cast<std::uint64_t>(change);
  return write_all(size_file.get(), size_file_line(*total)) ? total : std::nullopt;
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
      } else if (age > orphan_age_seconds && ((keyed && locks) || (name.starts_with('.') && name.ends_with(".tmp")))) {
        ::unlink(path.c_str());
      }
    }
  }
  return items;
}

void DiskStore::shrink_to(std::uint64_t size) const { recount_and_evict(size, size); }

void DiskStore::recount_and_evict(std::uint64_t threshold, std::uint64_t size) const {
  const std::vector<Item> items = list();
  std::vector<EvictionCandidate> candidates = list_others_();
  std::uint64_t total = 0;
  for (const Item& item : items) {
    total += item.size;
    candidates.push_back({item.age, item.size, [&] {
                            remove(item.key);
                            total -= item.size;
                            count(&Counters::cache_evictions);
                          }});
  }
  // If only the speculative candidates take the total past the threshold, only they are evicted.
  const std::uint64_t all = total_size(candidates);
  const std::uint64_t non_speculative = all - speculative_size(candidates);
  if (threshold == 0 || all > threshold)
    evict_oldest(std::move(candidates), non_speculative > threshold ? size : std::max(size, non_speculative));
  write_all(open_size_file(folder_).get(), size_file_line(total));
}

}  // namespace preheat
