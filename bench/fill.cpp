// bench-fill FOLDER COUNT: fills FOLDER/cache and FOLDER/k.pack with COUNT entries each, for variants of saxpy.
// Compiling them all would take an hour, so every entry holds the code of the first variant.
#include <iostream>

#include <preheat/preheat.hpp>

#include "cache/artifact/artifact_format.hpp"
#include "cache/keys/keys.hpp"
#include "cache/pack/pack_writer.hpp"
#include "cache/store/cache_entry.hpp"
#include "compile/housekeeping.hpp"
#include "util/hash.hpp"

int main(int argc, char** argv) try {
  using namespace preheat;
  if (argc != 3) return 2;
  const fs::path folder = argv[1];
  Request request = Request::from_file("examples/kernels/saxpy.cu");
  request.kernels = {"saxpy<float, 4>"};
  request.options.arch = "sm_90";
  const Artifact artifact = Compiler({.cache_dir = folder / "cache"}).compile(request);
  const Artifact::Contents contents{artifact.code(),         artifact.emit(),    artifact.arch(),
                                    artifact.cuda_version(), artifact.kernels(), {}};

  const std::unique_ptr<DiskStore> disk = open_disk_store(folder / "cache", std::uint64_t{10} << 30);
  PackWriter pack(folder / "k.pack");
  for (int i = 0; i < std::stoi(argv[2]); ++i) {
    if (i != 0) request.options.defines["SERIAL"] = std::to_string(i);
    const std::string fields = request_key(request).text();
    pack.add({fields, contents, {}}, "bench");
    if (i != 0) disk->put(digest(fields), CacheEntry{fields, {{{}, encode_artifact(contents)}}}.encode());
  }
  pack.write();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
