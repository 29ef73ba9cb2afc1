#include <algorithm>

#include "support/cache_sandbox.hpp"

namespace preheat {
namespace {

class Nvcc : public CacheSandbox {
 protected:
  [[nodiscard]] Request with_nvcc(const std::string& source, Emit emit) const {
    Request built = request(source);
    built.backend = Backend::nvcc;
    built.emit = emit;
    return built;
  }
};

TEST_F(Nvcc, ALibraryIsBuiltCachedPackedAndCalled) {
  Request library = with_nvcc(
      "#include <h.h>\n#include \"memory.h\"\n#include <cstring>\n__global__ void k() {}\n"
      "extern \"C\" int answer(int x) { return VALUE + x + MORE + std::strlen(TEXT); }\n",
      Emit::library);
  library.name = "a $(b) \"c\", 目/k.cu";
  library.headers["memory.h"] = "#define MORE 100\n";
  library.options.defines["TEXT"] = "\"$(touch x); `a`, 'b'\"";
  library.facts = {"VALUE"};
  PackCapture capture(folder / "k.pack");
  const Artifact built = anew(library);
  capture.finish();
  EXPECT_EQ(Library(built).function<int(int)>("answer")(1000), 1131);
  EXPECT_EQ(built.fact("VALUE"), 11);
  EXPECT_THAT(built.record().compiler, testing::StartsWith("nvcc 1"));
  EXPECT_THAT(error_of([&] { return Library(built).address("printf"); }).message(), HasSubstr("no function 'printf'"));
  EXPECT_EQ(anew(library).record().origin, Origin::disk);

  fs::rename(folder / "include", folder / "moved $(x) ,'");
  library.options.include_dirs = {folder / "moved $(x) ,'"};
  EXPECT_EQ(anew(library).record().origin, Origin::disk);
  write("moved $(x) ,'/nested.h", "#define VALUE 22\n");
  EXPECT_EQ(Library(anew(library)).function<int(int)>("answer")(1000), 1142);

  const PackScope scope(Pack::open(folder / "k.pack"), PackMode::required);
  settings.nvcc = folder / "nowhere";
  library.options.include_dirs = {"include"};
  EXPECT_EQ(Library(anew(library)).function<int(int)>("answer")(0), 131);
  EXPECT_THAT(list_directory(folder / "tmp"), IsEmpty());
}

TEST_F(Nvcc, KernelsHaveTheirSymbolsAndParametersAndShadowingIsSeen) {
  Request kernels = with_nvcc(
      "#include <h.h>\n#if __has_include(\"more.h\")\n#include \"more.h\"\n#endif\n"
      "template <class T> __global__ void k(T* out, char) { *out = VALUE; }\n",
      Emit::ptx);
  kernels.kernels = {"k<int>"};
  kernels.options.include_dirs.insert(kernels.options.include_dirs.begin(), "first");
  const Artifact built = anew(kernels);
  EXPECT_THAT(built, stores(11, Origin::compiler));
  write("first/nested.h", "#define VALUE 22\n");
  EXPECT_THAT(anew(kernels), stores(22, Origin::compiler));
  write("more.h", "#undef VALUE\n#define VALUE 33\n");
  EXPECT_THAT(anew(kernels), stores(33, Origin::compiler));
  kernels.backend = Backend::nvrtc;
  EXPECT_EQ(anew(kernels).kernels(), built.kernels());
}

TEST_F(Nvcc, ShadowingIsSeenWhateverStandsBeforeTheInclude) {
  write("include/sub/outer.h",
        "#define ERROR \"error: \"\nconstexpr char message[] = ERROR\"none\";\n"
        "constexpr char pattern[] = R\"(\nkernels/*\n)\";\n"
        "/* A comment. */ #include \"nested.h\"\n");
  const Request kernel =
      with_nvcc("#include <sub/outer.h>\n__global__ void k(int* out) { *out = VALUE; }\n", Emit::ptx);
  EXPECT_THAT(anew(kernel), stores(11, Origin::compiler));
  EXPECT_THAT(anew(kernel), stores(11, Origin::disk));
  write("include/sub/nested.h", "#define VALUE 22\n");
  EXPECT_THAT(anew(kernel), stores(22, Origin::compiler));
}

TEST_F(Nvcc, AHeaderThatIsOnlyTestedForIsSeenBesideItsTester) {
  write("include/sub/tester.h",
        "#if __has_include(\"option.h\")\n#define CHOSEN 22\n#else\n#define CHOSEN 11\n#endif\n");
  const Request kernel =
      with_nvcc("#include <sub/tester.h>\n__global__ void k(int* out) { *out = CHOSEN; }\n", Emit::ptx);
  EXPECT_THAT(anew(kernel), stores(11, Origin::compiler));
  EXPECT_THAT(anew(kernel), stores(11, Origin::disk));
  write("include/sub/option.h", "");
  EXPECT_THAT(anew(kernel), stores(22, Origin::compiler));
}

TEST_F(Nvcc, AnErrorNamesTheUsersFile) {
  write("include/bad.h", "\nint x = missing;\n");
  const Error error = error_of([&] { anew(with_nvcc("#include <bad.h>\n\nint y = absent;\n", Emit::cubin)); });
  EXPECT_EQ(error.kind(), ErrorKind::compile);
  EXPECT_THAT(error.log(), AllOf(HasSubstr((folder / "include/bad.h(2)").native()), HasSubstr("kernel.cu(3)")));
}

TEST_F(Nvcc, ATimeOutEndsAllThatItStarted) {
  Request slow = with_nvcc(endless().source, Emit::cubin);
  slow.timeout = Seconds(1);
  const Compiler compiler(settings);
  EXPECT_EQ(error_of([&] { return compiler.compile(slow); }).kind(), ErrorKind::timeout);
  const auto works_here = [&](const std::string& pid) {
    std::error_code ignored;
    return fs::read_symlink("/proc/" + pid + "/cwd", ignored).native().starts_with(folder.native());
  };
  EXPECT_TRUE(eventually([&] { return std::ranges::none_of(list_directory("/proc"), works_here); }));
}

TEST_F(Nvcc, WhatIsMissingIsNamed) {
  {
    const Variable host("NVCC_CCBIN", "no-such-g++");
    EXPECT_THAT(error_of([&] { anew(with_nvcc("", Emit::cubin)); }).message(),
                HasSubstr("needs a host compiler, and found no no-such-g++"));
  }
  settings.nvcc = folder / "nowhere";
  EXPECT_THAT(error_of([&] { anew(with_nvcc("", Emit::cubin)); }).message(), HasSubstr("found no nvcc"));
  EXPECT_THAT(error_of([&] { anew({.emit = Emit::library, .backend = Backend::nvrtc}); }).message(),
              HasSubstr("--backend nvcc"));
}

TEST_F(Nvcc, WhatItDoesNotReportIsNotStored) {
  Request built = with_nvcc(storing("V", "").source, Emit::ptx);
  built.options.flags = {"--options-file", write("options", "-DV=4")};
  EXPECT_THAT(anew(built).record().cache_reason, HasSubstr("not stored, since a flag names"));
}

}  // namespace
}  // namespace preheat
