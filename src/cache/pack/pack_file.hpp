#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cache/artifact/tuning_record.hpp"
#include "cache/pack/database.hpp"
#include "cache/pack/pack_image.hpp"
#include "cuda/toolchain/image_choice.hpp"
#include "util/file.hpp"

namespace preheat {

/// An open pack. It is safe from any thread and in a forked child. Whatever is wrong with it is an `ErrorKind::pack`
/// that names it.
class PackFile {
 public:
  /// The images of one request.
  struct Images {
    std::string key;
    std::vector<std::int64_t> ids;
    std::vector<ImageKind> kinds;

    /// Why none of them serves, in words.
    [[nodiscard]] std::string objections(const WantedImage& wanted) const;
  };

  explicit PackFile(const fs::path& path);
  /// `bytes` must outlive it, or else `owner`.
  PackFile(std::string name, std::string_view bytes, std::shared_ptr<const void> owner = {});

  [[nodiscard]] const std::string& name() const { return name_; }

  [[nodiscard]] Images images_of(const std::string& key) const;
  [[nodiscard]] Artifact::Contents artifact(const Images& images, std::size_t index) const;
  [[nodiscard]] PackImage image(const Images& images, std::size_t index) const;

  [[nodiscard]] std::string fields_of(const std::string& key) const;
  [[nodiscard]] std::vector<std::string> keys_with_kernel(std::string_view expression) const;
  void for_each_request(const std::function<void(const std::string& key, const std::string& fields)>& visit) const;

  [[nodiscard]] std::optional<TuningRecord> tuning(const std::string& key) const;
  [[nodiscard]] std::vector<TuningRecord> tunings() const;

  /// Reads the whole file against its checksum.
  void check_whole() const;
  /// Checks its tables against each other too.
  void check_structure() const;

  /// An artifact that is loaded on the GPU already, for the first request that wants that image.
  void offer(std::int64_t id, std::shared_ptr<const Artifact::Contents> contents) const;
  [[nodiscard]] std::shared_ptr<const Artifact::Contents> take_offered(std::int64_t id) const;

 private:
  void open(const std::function<Database()>& open_database, std::uint64_t size);
  [[nodiscard]] std::string read(std::uint64_t offset, std::size_t size) const;
  /// Calls `use` with the database, and takes any failure for damage.
  template <class Use>
  auto guarded(Use use) const;

  std::string name_;
  Fd fd_;
  std::string_view bytes_;
  std::shared_ptr<const void> owner_;
  std::uint64_t version_ = 0;
  std::unique_ptr<Database> database_;
  mutable std::map<std::int64_t, std::shared_ptr<const Artifact::Contents>> offered_;  ///< Guarded by `process_mutex`.
};

}  // namespace preheat
