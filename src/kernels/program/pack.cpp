// Implements `Pack`, `PackScope` and `PackCapture` on top of the pack files of cache/pack.
#include <algorithm>

#include <preheat/pack.hpp>

#include "cache/keys/keys.hpp"
#include "cache/pack/pack_entries.hpp"
#include "cache/pack/scopes.hpp"
#include "compile/gpu_finder.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

bool matches(const PackEntry& request, const PackQuery& query) {
  return request.key.starts_with(query.key) &&
         (query.file.empty() || fs::path(query.file).filename() == request.file) &&
         std::ranges::includes(request.defines, query.defines);
}

}  // namespace

/// Holds an open pack, and the kernels that have been taken from it directly, so that each image is loaded only once.
class Pack::Impl {
 public:
  explicit Impl(std::shared_ptr<const PackFile> file) : file_(std::move(file)) {}

  [[nodiscard]] const std::shared_ptr<const PackFile>& file() const { return file_; }

  /// Describes the image to look for: one for `arch`, or for the current GPU and its driver if `arch` names no target.
  WantedImage wanted(const std::string& arch) {
    if (const std::optional<Target> target = named_target(arch)) return {*target};
    const GpuInfo gpu = gpus_.find();
    return {{gpu.capability, {}}, Emit::cubin, false, gpu.driver_version};
  }

  /// Returns the kernels of one image, each with its expression. They are created once and kept, so that every call
  /// gets the same module, and therefore the same global variables.
  std::vector<std::pair<std::string, Kernel>> kernels(const PackFile::Images& images, std::size_t index) {
    const std::scoped_lock lock(process_mutex());
    const std::int64_t id = images.ids[index];
    if (const auto found = kernels_by_image_.find(id); found != kernels_by_image_.end()) return found->second;
    auto contents = std::make_shared<Artifact::Contents>(file_->artifact(images, index));
    contents->log = Roots().concrete_log(contents->log);
    const Artifact artifact(contents, {.origin = Origin::pack, .compiler = describe_producer(*contents)});
    for (const auto& [expression, symbol] : contents->kernels) {
      if (symbol.is_kernel) kernels_by_image_[id].emplace_back(expression, Kernel(artifact, expression));
    }
    not_yet_offered_[id] = contents;
    return kernels_by_image_[id];
  }

  /// Hands the image's artifact to the pack file, so that the first request that the pack serves with this image shares
  /// the module that `load_all` has loaded. Each image is offered only once.
  void offer(std::int64_t id) {
    const std::scoped_lock lock(process_mutex());
    if (auto node = not_yet_offered_.extract(id)) file_->offer(id, std::move(node.mapped()));
  }

  /// Returns the key of the one request that has this kernel and matches the query. Throws if there is none, or
  /// several.
  [[nodiscard]] std::string find_request(std::string_view expression, const PackQuery& query) const {
    std::vector<std::string> keys = file_->keys_with_kernel(expression);
    const bool named = !keys.empty();
    std::erase_if(keys,
                  [&](const std::string& key) { return !matches(describe_request(file_->fields_of(key)), query); });
    if (keys.empty()) {
      fail(ErrorKind::pack, "the pack {} has no kernel '{}'{}; `preheat pack list` shows what it has", file_->name(),
           expression, named ? " that matches the query" : "");
    }
    if (keys.size() > 1) {
      fail(ErrorKind::pack, "the pack {} has {} kernels '{}'; the first two differ in {}. Choose one with a PackQuery",
           file_->name(), keys.size(), expression,
           join(differences(file_->fields_of(keys[0]), file_->fields_of(keys[1])), " and in "));
    }
    return keys[0];
  }

 private:
  std::shared_ptr<const PackFile> file_;
  Config config_{Settings{}};
  GpuFinder gpus_{config_};
  // Both maps are keyed by the image's ID, and guarded by `process_mutex`.
  std::map<std::int64_t, std::vector<std::pair<std::string, Kernel>>> kernels_by_image_;
  std::map<std::int64_t, std::shared_ptr<const Artifact::Contents>> not_yet_offered_;
};

Pack Pack::open(const std::filesystem::path& path) {
  return Pack(std::make_shared<Impl>(std::make_shared<PackFile>(path)));
}

Pack Pack::from_memory(std::span<const std::byte> bytes, std::string name, std::shared_ptr<const void> owner) {
  const std::string_view view(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return Pack(std::make_shared<Impl>(std::make_shared<PackFile>(std::move(name), view, std::move(owner))));
}

std::vector<PackEntry> Pack::entries() const {
  std::vector<PackEntry> entries;
  for_each_entry(*impl_->file(), [&](const PackEntry& entry, const PackFile::Images& /*images*/,
                                     std::size_t /*index*/) { entries.push_back(entry); });
  return entries;
}

Kernel Pack::kernel(std::string_view expression, const PackQuery& query) const {
  const PackFile& file = *impl_->file();
  const PackFile::Images images = file.images_of(impl_->find_request(expression, query));
  const WantedImage wanted = impl_->wanted(query.arch);
  const auto best = choose_image(images.kinds, wanted);
  if (!best)
    fail(ErrorKind::pack, "the pack {} has no '{}' for {}: {}", file.name(), expression, wanted.target.real(),
         images.mismatches(wanted));
  for (const auto& [name, kernel] : impl_->kernels(images, *best)) {
    if (name == expression) return kernel;
  }
  reject("'{}' is a variable, not a kernel", expression);
}

std::size_t Pack::load_all() const {
  const PackFile& file = *impl_->file();
  const WantedImage wanted = impl_->wanted({});
  std::size_t loaded = 0;
  file.for_each_request([&](const std::string& key, const std::string& /*fields*/) {
    const PackFile::Images images = file.images_of(key);
    const auto best = choose_image(images.kinds, wanted);
    if (!best) return;
    for (const auto& named : impl_->kernels(images, *best)) {
      named.second.load();
      ++loaded;
    }
    impl_->offer(images.ids[*best]);
  });
  return loaded;
}

PackScope::PackScope(const Pack& pack, PackMode mode)
    : registration_(enter_scope({.pack = pack.impl_->file(), .mode = mode})) {}

struct PackCapture::Impl {
  std::shared_ptr<Capture> capture;
  std::shared_ptr<void> registration;
};

PackCapture::PackCapture(const std::filesystem::path& path) : impl_(std::make_shared<Impl>()) {
  impl_->capture = std::make_shared<Capture>(path);
  impl_->registration = enter_scope({.capture = impl_->capture});
}

std::size_t PackCapture::finish() {
  impl_->registration.reset();
  return impl_->capture->finish();
}

}  // namespace preheat
