#include "cache/pack/capture.hpp"

#include "cache/store/envelope.hpp"
#include "util/fail.hpp"
#include "util/hash.hpp"

namespace preheat {
namespace {

constexpr const char* tuning_file_suffix = ".tuning";

void write_spool_file(const fs::path& spool, const std::string& bytes, const char* suffix) {
  const fs::path path = spool / (digest(bytes) + suffix);
  // If the spool is gone, the capture is over, and this process has outlived the command that started it.
  if (is_folder(spool) && !is_file(path)) write_file(path, bytes);
}

}  // namespace

void Capture::add(const PackImage& image, const std::string& origin) {
  const std::scoped_lock lock(process_mutex());
  try {
    if (!finished_) writer_.add(image, origin);
  } catch (const Error& error) {
    if (!first_error_) first_error_ = error;
  }
}

void Capture::add(const TuningRecord& record) {
  const std::scoped_lock lock(process_mutex());
  if (!finished_) writer_.add(record);
}

void Capture::add_spool(const fs::path& spool) {
  for (const std::string& name : list_directory(spool)) {
    if (name.starts_with('.')) continue;  // This is a temporary file that was never completed.
    const std::string bytes = read_file(spool / name, max_stored_bytes);
    if (name.ends_with(tuning_file_suffix)) {
      add(TuningRecord::decode(bytes));
    } else {
      add(PackImage::decode(bytes), "one of the command's requests");
    }
  }
}

std::size_t Capture::finish() {
  std::unique_lock lock(process_mutex());
  finished_ = true;
  lock.unlock();
  if (first_error_) throw Error(*first_error_);
  writer_.write();
  return writer_.size();
}

void add_to_spool(const fs::path& spool, const PackImage& image) { write_spool_file(spool, image.encode(), ""); }

void add_to_spool(const fs::path& spool, const TuningRecord& record) {
  write_spool_file(spool, record.encode(), tuning_file_suffix);
}

}  // namespace preheat
