#include <malloc.h>

#include "support/sandbox.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

class Compile : public Sandbox {
 protected:
  Artifact compile(const Request& request) const { return compiler_.compile(request); }
  Error failure(const Request& request) const {
    return error_of([&] { compile(request); });
  }
  std::vector<Parameter> parameters(const std::string& source, const std::string& kernel) const {
    Request request = this->request(source);
    request.kernels = {kernel};
    const Artifact artifact = compile(request);
    EXPECT_THAT(artifact.log(), IsEmpty());
    EXPECT_THAT(artifact.code(), Not(HasSubstr("preheat")));
    return artifact.kernels().at(kernel).parameters;
  }

 private:
  Compiler compiler_{settings};
};

TEST_F(Compile, EachKindOfOutput) {
  Request request = storing("1", "");
  request.options.arch = "sm_90a";
  EXPECT_THAT(compile(request).code(), AllOf(HasSubstr(".target sm_90a"), testing::EndsWith("\n")));
  request.emit = Emit::cubin;
  EXPECT_THAT(compile(request).code(), testing::StartsWith("\177ELF"));
  request.emit = Emit::ltoir;
  EXPECT_THAT(compile(request).code(), testing::StartsWith("\xED\x43\x4E\x7F"));
}

TEST_F(Compile, EachTypedOptionReachesTheCompiler) {
  const auto ptx = [&](const std::function<void(Options&)>& change) {
    Request request =
        this->request("extern \"C\" __global__ void k(float* p) { p[0] = p[1] / p[2]; p[3] = __cplusplus / 100; }");
    change(request.options);
    return compile(request).code();
  };
  EXPECT_THAT(ptx([](Options&) {}),
              AllOf(HasSubstr("div.rn.f32"), Not(HasSubstr(".loc")), Not(HasSubstr("1157398528"))));
  EXPECT_THAT(ptx([](Options& options) { options.std = 20; }), HasSubstr("1157398528"));  // 2020.0f
  EXPECT_THAT(ptx([](Options& options) { options.fast_math = true; }), HasSubstr("div.approx.ftz.f32"));
  EXPECT_THAT(ptx([](Options& options) { options.line_info = true; }), HasSubstr(".loc"));
  EXPECT_THAT(ptx([](Options& options) { options.debug = true; }), HasSubstr(".target sm_90, debug"));
  EXPECT_THAT(ptx([](Options& options) { options.flags = {"--prec-div=false"}; }), HasSubstr("div.full.f32"));

  Request request = this->request("int far(); extern \"C\" __global__ void k(int* p) { *p = far(); }");
  request.emit = Emit::cubin;
  EXPECT_THAT(failure(request).message(), HasSubstr("Unresolved extern function"));
  request.options.relocatable = true;
  request.options.max_registers = 40;
  request.options.flags = {"-Xptxas=-v"};
  EXPECT_THAT(compile(request).log(), HasSubstr("40"));
  request.options.default_device = false;
  EXPECT_EQ(failure(request).kind(), ErrorKind::compile);
}

TEST_F(Compile, TemplatesAndVariablesByName) {
  Request request = this->request(
      "namespace n { template <class T, int N> __global__ void k(T* p) { *p = N; } template <int N> __device__ int v = "
      "N; }");
  request.kernels = {"n::k<int, 2>", "&n::v<3>", "&n::k<float, 1>", "n::k<int, 2>"};
  const Artifact artifact = compile(request);
  EXPECT_EQ(artifact.kernels().size(), 3U);
  EXPECT_EQ(artifact.kernels().at("n::k<int, 2>").name, "_ZN1n1kIiLi2EEEvPT_");
  EXPECT_EQ(artifact.kernels().at("&n::k<float, 1>").parameters.at(0).type, "float*");
  EXPECT_FALSE(artifact.kernels().at("&n::v<3>").is_kernel);
  EXPECT_THAT(error_of([&] { static_cast<void>(Kernel(artifact, "&n::v<3>")); }).message(), HasSubstr("is a variable"));
  EXPECT_THAT(error_of([&] { static_cast<void>(Kernel(artifact, "k")); }).message(), HasSubstr("'n::k<int, 2>'"));
}

TEST_F(Compile, TheParametersOfAnExternCKernelAreKnown) {
  using enum TypeKind;
  EXPECT_THAT(
      parameters("template <class, int> struct Pair { double a, b; }; struct Opaque; enum class Mode : short {};\n"
                 "extern \"C\" __global__ void k(const float* __restrict__, unsigned char, const long, bool, Mode,\n"
                 "                              const __grid_constant__ Pair<int, 2>, volatile Pair<int, 3>*, Opaque*, "
                 "void**) {}",
                 "k"),
      ElementsAre(Parameter{"float const*", pointer, 8, floating_point, 4, true},
                  Parameter{"unsigned char", unsigned_integer, 1}, Parameter{"long", signed_integer, 8},
                  Parameter{"bool", boolean, 1}, Parameter{"Mode", enumeration, 2},
                  Parameter{"Pair<int, 2>", other, 16}, Parameter{"Pair<int, 3> volatile*", pointer, 8, other, 16},
                  Parameter{"Opaque*", pointer, 8, other, 0}, Parameter{"void**", pointer, 8, pointer, 8}));
  EXPECT_THAT(parameters("__global__ void k() {}", "k"), IsEmpty());
}

TEST_F(Compile, AskingAboutParametersNeverBreaksASource) {
  const auto tagged =
      parameters("template <class T> struct Tag { T member; };\n__global__ void k(Tag<void>*, int) {}", "k");
  EXPECT_EQ(tagged.at(0).type, "Tag<void>*");
  EXPECT_EQ(tagged.at(1).size, 4U);
  const std::string name(2000, 'S');  // Too long to demangle.
  EXPECT_EQ(parameters("struct " + name + " { int a[3]; };\n__global__ void k(" + name + ") {}", "k").at(0).size, 12U);
}

TEST_F(Compile, AnErrorCarriesTheUsersFileAndLineEveryTime) {
  Request request = storing("missing", "\n\n");
  request.name = "dir/my kernel.cu";
  request.kernels = {"k"};
  const Error first = failure(request);
  EXPECT_EQ(first.kind(), ErrorKind::compile);
  EXPECT_THAT(first.message(), HasSubstr("dir/my kernel.cu(3): error: identifier \"missing\" is undefined"));
  EXPECT_THAT(first.log(), testing::EndsWith("1 error detected in the compilation of \"dir/my kernel.cu\".\n"));
  for (int ask = 0; ask < 2; ++ask) EXPECT_STREQ(failure(request).what(), first.what());
}

TEST_F(Compile, AKernelThatIsNotThereIsNamed) {
  Request request = storing("1", "");
  request.kernels = {"k", "typo<float>"};
  EXPECT_THAT(failure(request).what(), AllOf(HasSubstr("has no kernel 'typo<float>'"), Not(HasSubstr("preheat"))));
}

TEST_F(Compile, AnInstructionOfOneArchitectureNamesItsTarget) {
  Request request = this->request("__global__ void k() { asm volatile(\"wgmma.fence.sync.aligned;\"); }");
  request.emit = Emit::cubin;
  EXPECT_THAT(failure(request).message(), HasSubstr("try sm_90a"));
  request.options.arch = "sm_90a";
  EXPECT_EQ(compile(request).arch(), "sm_90a");
  request.options.arch = "sm_31";
  EXPECT_THAT(failure(request).message(), AllOf(HasSubstr("cannot compile for sm_31"), HasSubstr("sm_80")));
}

TEST_F(Compile, AFlagThatNvrtcDoesNotKnowIsNamed) {
  Request request = storing("1", "");
  request.options.flags = {"--no-such-flag"};
  EXPECT_THAT(failure(request).message(), HasSubstr("--no-such-flag"));
}

TEST_F(Compile, UnitsThatMayBeLinkedGetDifferentInternalNames) {
  const auto internal_name = [&](const char* value) {
    Request request = this->request("namespace { __global__ void k(int* p) { *p = VALUE; } }");
    request.options.defines["VALUE"] = value;
    request.kernels = {"k"};
    return compile(request).kernels().at("k").name;
  };
  EXPECT_EQ(internal_name("1"), internal_name("1"));
  EXPECT_NE(internal_name("1"), internal_name("2"));
}

TEST_F(Compile, ARequestCarriesItsDirectoryAndVariables) {
  write("a/v.h", "#define VALUE 1\n");
  write("b/v.h", "#define VALUE 2\n");
  Request request = storing("VALUE", "__global__ void first() {}\n#include \"v.h\"\n");
  request.directory = folder / "a";
  EXPECT_THAT(compile(request), stores(1, PchStatus::skipped));
  request.directory = folder / "b";
  EXPECT_THAT(compile(request), stores(2, PchStatus::skipped));
  const Variable compilers("NVRTC_DISABLE_PCH", "1");
  const Variable unrelated("UNRELATED", "1");
  EXPECT_THAT(compile(request), stores(2, PchStatus::off));
  std::string variables;
  for (const pid_t worker : workers()) variables += read_file_or_empty("/proc/" + std::to_string(worker) + "/environ");
  EXPECT_THAT(variables, AllOf(HasSubstr("NVRTC_DISABLE_PCH=1"), Not(HasSubstr("UNRELATED"))));
}

TEST_F(Compile, TheRecordAccountsForTheTime) {
  const Record record = compile(storing("1", "")).record();
  EXPECT_THAT(record.compiler, testing::StartsWith("NVRTC 1"));
  double phases = 0;
  for (const char* phase : {"prepare", "queue", "worker_start", "compile"}) phases += record.ms.at(phase);
  EXPECT_LE(phases, record.ms.at("total"));
}

TEST_F(Compile, MemoryStaysFlatOverFiveHundredCompilesHalfFailing) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer replaces the allocator, and looks for leaks itself";
#endif
  const auto run = [&](int compiles) {
    for (int i = 0; i < compiles; i += 2) {
      compile(storing(std::to_string(i), ""));
      failure(storing("oops", ""));
    }
  };
  run(50);
  const std::size_t ours = ::mallinfo2().uordblks;
  run(450);
  EXPECT_LT(::mallinfo2().uordblks, ours + 65536);
  ASSERT_THAT(workers(), Not(IsEmpty()));
  for (const pid_t worker : workers()) {
    const std::string statm = read_file_or_empty("/proc/" + std::to_string(worker) + "/statm");
    EXPECT_LT(parse_unsigned(split(statm, ' ').at(1)), (300U << 20) / ::getpagesize());
  }
}

}  // namespace
}  // namespace preheat
