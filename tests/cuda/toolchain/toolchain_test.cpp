#include "cuda/toolchain/toolchain.hpp"

#include "cuda/toolchain/target.hpp"
#include "support/sandbox.hpp"

namespace preheat {
namespace {

/// Finding a toolchain loads nothing, so empty files stand for the libraries. tests/cuda/toolchain/test_releases.py has
/// the real ones.
class Layouts : public Sandbox {
 protected:
  void libraries(const fs::path& lib, const std::string& release) {
    write(lib / ("libnvrtc.so." + release.substr(0, 2)), "");
    write(lib / ("libnvrtc-builtins.so." + release), "");
  }
  void headers(const fs::path& include, const fs::path& cccl, int version) {
    write(include / "cuda_runtime_api.h", "#define CUDART_VERSION  " + std::to_string(version) + "\n");
    write(include / "crt/host_defines.h", "");
    write(cccl / "cuda/std/type_traits", "");
  }
  void complete(const fs::path& root, const fs::path& lib = "lib", const fs::path& include = "include") {
    libraries(root / lib, "13.0");
    write(root / lib / "libnvJitLink.so.13", "");
    headers(root / include, root / include / "cccl", 13000);
  }
  Toolchain find(const std::string& roots) {
    settings.cuda_root = roots;
    return Toolchain::find(Config(settings));
  }
};

TEST_F(Layouts, Toolkit) {
  complete("cuda", "lib64");
  EXPECT_THAT(find(folder / "cuda").cuda.include_dirs(),
              ElementsAre(testing::FieldsAre("cccl", folder / "cuda/include/cccl"),
                          testing::FieldsAre("cuda", folder / "cuda/include")));
}

TEST_F(Layouts, Conda) {
#ifdef __aarch64__
  const fs::path target = "targets/sbsa-linux";
#else
  const fs::path target = "targets/x86_64-linux";
#endif
  complete("env", target / "lib", target / "include");
  write("env/conda-meta/history", "");
  write("env/include/cutlass/cutlass.h", "");
  const Toolchain found = find(folder / "env");
  EXPECT_EQ(found.cuda.layout, "conda");
  EXPECT_EQ(found.cuda.cccl_headers, folder / "env" / target / "include/cccl");
  EXPECT_EQ(found.cutlass_headers, folder / "env/include");
}

TEST_F(Layouts, PipKeepsItsTwoReleasesApart) {
  const fs::path nvidia = "venv/lib/python3.12/site-packages/nvidia";
  libraries(nvidia / "cu13/lib", "13.0");  // As PyTorch brings it: with no CCCL.
  libraries(nvidia / "cuda_nvrtc/lib", "12.9");
  write(nvidia / "nvjitlink/lib/libnvJitLink.so.12", "");
  headers(nvidia / "cuda_runtime/include", nvidia / "cuda_cccl/include", 12090);
  EXPECT_EQ(find(folder / "venv").cuda.major, 12);
  complete(nvidia / "cu13");
  EXPECT_EQ(find(folder / "venv").cuda.cccl_headers, folder / nvidia / "cu13/include/cccl");
}

TEST_F(Layouts, AnIncompleteFirstRootIsPassedOver) {
  libraries("first/lib", "13.0");
  write("first/lib/libnvJitLink.so.12", "");
  complete("second");
  EXPECT_EQ(find((folder / "first").native() + ":" + (folder / "second").native()).cuda.root, folder / "second");
}

TEST_F(Layouts, PartsOfAnotherReleaseAreNeverUsed) {
  libraries("mixed/lib", "13.0");
  write("mixed/lib/libnvJitLink.so.12", "");
  headers("mixed/include", "mixed/include", 12090);
  const Installation found = find(folder / "mixed").cuda;
  EXPECT_THAT(found.nvjitlink.native(), IsEmpty());
  EXPECT_THAT(found.include_dirs(), IsEmpty());
  EXPECT_THAT(found.describe(), AllOf(HasSubstr("nvJitLink 12"), HasSubstr("CUDA 12.9 headers")));
}

TEST_F(Layouts, TheErrorListsWhatWasFound) {
  write("broken/lib/libnvrtc.so.13", "");
  const Error error = error_of([&] { find(folder / "broken"); });
  EXPECT_EQ(error.kind(), ErrorKind::toolchain);
  EXPECT_THAT(error.message(),
              AllOf(HasSubstr("broken/lib/libnvrtc.so.13, without its libnvrtc-builtins"), HasSubstr("pip install")));
}

TEST_F(Layouts, ALibraryThatDoesNotLoadIsNamed) {
  complete("cuda");
  settings.cuda_root = folder / "cuda";
  const Error error = error_of([&] { static_cast<void>(Compiler(settings).compile(request(""))); });
  EXPECT_EQ(error.kind(), ErrorKind::toolchain);
  EXPECT_THAT(error.message(), HasSubstr("cuda/lib/libnvrtc.so.13"));
}

TEST(Target, KeepsItsSuffix) {
  EXPECT_EQ(Target::parse("sm_90a").virtual_name(), "compute_90a");
  EXPECT_EQ(Target::parse("compute_100f").real(), "sm_100f");
  EXPECT_EQ(Target::parse("8.6").real(), "sm_86");
  for (const char* bad : {"", "sm_", "hopper", "sm_90x", "sm_9", "sm_90 -G"}) {
    EXPECT_THAT(error_of([&] { Target::parse(bad); }).message(), HasSubstr("is not a target"));
  }
}

}  // namespace
}  // namespace preheat
