// Implements `Library`.
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include <map>

#include <preheat/library.hpp>

#include "util/count.hpp"
#include "util/fail.hpp"
#include "util/file.hpp"
#include "util/hash.hpp"

namespace preheat {
namespace {

/// Loads a shared library from a memfd, so that no writable directory is needed. The descriptor is never closed:
/// `dlopen` identifies a library by its path, so if another library reused the number, /proc/self/fd/N would return the
/// old one.
void* load(const std::string& code) {
  static auto* const files = new std::map<std::string, Fd>;
  const std::string key = digest(code);
  std::unique_lock lock(process_mutex());
  if (!files->contains(key)) {
    Fd fd(::memfd_create("preheat-library", MFD_CLOEXEC));
    if (!fd || !write_all(fd.get(), code)) fail_errno("cannot hold the library in memory");
    files->emplace(key, std::move(fd));
    count(&Counters::modules_loaded);
  }
  const std::string path = fmt::format("/proc/self/fd/{}", files->at(key).get());
  lock.unlock();
  void* handle = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail(ErrorKind::system, "cannot load the library: {}", ::dlerror());
  return handle;
}

}  // namespace

Library::Library(const Artifact& artifact) {
  if (artifact.emit() != Emit::library)
    reject("the artifact is {}, not a shared library; ask the nvcc back end for Emit::library",
           to_string(artifact.emit()));
  handle_ = load(artifact.code());
}

void* Library::address(const std::string& name) const {
  void* found = ::dlsym(handle_, name.c_str());
  // `dlsym` also searches the library's dependencies, such as libc, so check which object the symbol belongs to.
  Dl_info info{};
  link_map* owner = nullptr;
  link_map* own = nullptr;
  ::dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&own));
  if (found != nullptr) ::dladdr1(found, &info, reinterpret_cast<void**>(&owner), RTLD_DL_LINKMAP);
  if (found == nullptr || owner != own) reject("the library has no function '{}'; is it extern \"C\"?", name);
  return found;
}

}  // namespace preheat
