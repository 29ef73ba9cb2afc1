// When requests share a PCH, and when they must not.
#include <fstream>
#include <thread>

#include "support/sandbox.hpp"

namespace preheat {
namespace {

using enum PchStatus;

class Sharing : public Sandbox {
 protected:
  void SetUp() override { write("include/h.h", "#define VALUE 11\n"); }

  /// With new workers each time, as in a new process.
  Artifact compile(const Request& request) const { return Compiler(settings).compile(request); }
  Artifact create(Request request) const {
    request.reuse_preamble = true;
    return compile(request);
  }
  Request with(std::map<std::string, std::string> defines, const std::string& value) const {
    Request request = storing(value);
    request.options.defines = std::move(defines);
    return request;
  }
};

TEST_F(Sharing, TheSecondCompileIsAHit) {
  EXPECT_THAT(compile(storing("VALUE + 1")), stores(12, created));
  Request elsewhere = storing("VALUE + 2", "/* A licence. */\n\n#include <h.h>  // A remark.\n");
  elsewhere.name = "other/name.cu";
  elsewhere.directory = "/";
  const Artifact artifact = compile(elsewhere);
  EXPECT_THAT(artifact, stores(13, hit));
  EXPECT_GT(artifact.record().pch_bytes, 1U << 20);
}

TEST_F(Sharing, PrecompilingOnPurpose) {
  EXPECT_EQ(Compiler(settings).precompile(storing("not compiled")).pch, created);
  EXPECT_EQ(Compiler(settings).precompile(storing("not compiled")).pch, hit);
  EXPECT_THAT(compile(storing("VALUE")), stores(11, hit));
  EXPECT_THAT(error_of([&] { Compiler(settings).precompile(storing("1", "")); }).message(),
              HasSubstr("includes no headers"));
}

TEST_F(Sharing, WhatABatchSharesIsNotSpeculative) {
  settings.jobs = 1;
  const Compiler compiler(settings);
  const auto batch =
      compiler.submit_all({storing("1"), storing("2"), storing("3", "#include <h.h>\n#include <h.h>\n")});
  EXPECT_THAT(batch[0].get(), stores(1, created));
  EXPECT_THAT(batch[1].get(), stores(2, hit));
  EXPECT_THAT(batch[2].get(), stores(3, created));
  EXPECT_EQ(cached(".unused").size(), 1U);
}

TEST_F(Sharing, AnEditedNestedHeaderIsNoticedThoughItKeepsItsSizeAndTime) {
  write("include/h.h", "#include \"deep/nested.h\"\n");
  const fs::path nested = write("include/deep/nested.h", "#define VALUE 11\n");
  std::this_thread::sleep_for(std::chrono::seconds(3));  // Until its stamp is trusted.
  EXPECT_THAT(create(storing("VALUE")), stores(11, created));

  const auto time = fs::last_write_time(nested);
  std::fstream(nested, std::ios::in | std::ios::out) << "#define VALUE 22\n";
  fs::last_write_time(nested, time);
  const Artifact edited = compile(storing("VALUE"));
  EXPECT_THAT(edited, stores(22, created));
  EXPECT_THAT(edited.record().pch_reason, HasSubstr("nested.h changed"));

  write("include/deep/nested.h", "#define VALUE 11\n");
  EXPECT_THAT(compile(storing("VALUE")), stores(11, hit));
  fs::remove(nested);
  EXPECT_THAT(error_of([&] { compile(storing("VALUE")); }).message(), HasSubstr("deep/nested.h"));
}

TEST_F(Sharing, AHeaderThatWouldNowBeFoundIsAChange) {
  write("include/h.h", "#if __has_include(<extra.h>)\n#define VALUE 33\n#else\n#define VALUE 11\n#endif\n");
  Request request = storing("VALUE");
  request.options.include_dirs.insert(request.options.include_dirs.begin(), "first");
  EXPECT_THAT(create(request), stores(11, created));
  write("include/unrelated.h", "");
  EXPECT_THAT(create(request), stores(11, hit));
  write("include/extra.h", "");
  EXPECT_THAT(create(request), stores(33, created));
  write("first/h.h", "#define VALUE 22\n");
  EXPECT_THAT(create(request), stores(22, created));
}

TEST_F(Sharing, SourcesOfOneNameKeepTheirOwnHeaders) {
  for (const int value : {1, 2}) {
    const std::string place = "p" + std::to_string(value);
    write(place + "/local.h", "#define VALUE " + std::to_string(value) + "\n");
    Request request = storing("VALUE", "#include \"local.h\"\n");
    request.directory = folder / place;
    EXPECT_THAT(create(request), stores(value, created));
    request.directory = folder;
    request.name = place + "/kernel.cu";
    EXPECT_THAT(create(request), stores(value, created));
  }
}

TEST_F(Sharing, ANestedIncludeDoesNotDependOnWhereTheSourceLies) {
  write("include/h.h", "#include \"nested.h\"\n");
  write("other/nested.h", "#define VALUE 1\n");
  write("beside/nested.h", "#define VALUE 2\n");
  Request request = storing("VALUE");
  request.options.include_dirs.push_back(folder / "other");
  EXPECT_THAT(create(request), stores(1, created));
  request.name = folder / "beside/kernel.cu";
  request.directory = folder / "beside";
  const Artifact with_pch = compile(request);
  settings.pch = PchMode::off;
  EXPECT_EQ(with_pch.code(), compile(request).code());
}

TEST_F(Sharing, OnlyTheInMemoryHeadersThatThePreambleReadsCount) {
  Request request =
      this->request("#include \"early.h\"\nextern \"C\" __global__ void k(int* out) {\n#include \"late.h\"\n}\n");
  request.headers = {{"early.h", "#define VALUE 10\n"}, {"late.h", "*out = VALUE + 1;\n"}};
  EXPECT_THAT(create(request), stores(11, created));
  request.headers["late.h"] = "*out = VALUE + 2;\n";
  EXPECT_THAT(create(request), stores(12, hit));
  request.headers["early.h"] = "#define VALUE 20\n";
  EXPECT_THAT(create(request), stores(22, created));
}

TEST_F(Sharing, OptionsTargetAndVariablesEachMakeADomain) {
  Request request = storing("VALUE");
  EXPECT_THAT(create(request), stores(11, created));
  request.options.arch = "sm_80";
  EXPECT_THAT(create(request), stores(11, created));
  request.options.fast_math = true;
  EXPECT_THAT(create(request), stores(11, created));
  const Variable appended("NVRTC_APPEND_FLAGS", "--std=c++20");
  EXPECT_THAT(create(request), stores(11, created));
}

TEST_F(Sharing, VariantsShareIfNoHeaderReadsTheirMacros) {
  write("include/h.h", "// TILE and BM are only mentioned.\n#define VALUE 11\n");
  EXPECT_THAT(compile(with({{"TILE", "1"}}, "TILE")), stores(1, created));
  EXPECT_THAT(compile(with({{"TILE", "2"}}, "TILE")), stores(2, hit));
  EXPECT_THAT(compile(with({{"BM", "3"}, {"NEW", "4"}}, "BM * NEW")), stores(12, hit));
  EXPECT_THAT(compile(storing("TILE + __LINE__", "#define TILE \\\n 5\n#include <h.h>\n")), stores(9, hit));
  Request with_default = storing("TILE * __LINE__", "#ifndef TILE\n#define TILE 6\n#endif\n#include <h.h>\n");
  EXPECT_THAT(compile(with_default), stores(30, hit));
  with_default.options.defines["TILE"] = "7";
  EXPECT_THAT(compile(with_default), stores(35, hit));
}

TEST_F(Sharing, AMacroThatAHeaderReadsSplitsTheDomainAndNoOtherDoes) {
  write("include/h.h", "constexpr int value = SIZE;\n");
  EXPECT_THAT(compile(with({{"SIZE", "10"}, {"OTHER", "1"}}, "value + OTHER")), stores(11, created));
  EXPECT_THAT(compile(with({{"SIZE", "10"}, {"OTHER", "3"}}, "value + OTHER")), stores(13, hit));
  EXPECT_THAT(compile(with({{"SIZE", "20"}, {"OTHER", "3"}}, "value + OTHER")), stores(23, created));
}

TEST_F(Sharing, AMacroThatIsReachedByPastingIsRead) {
  write("include/h.h",
        "#define CAT(a, b) a##b\n#define STR_(a) #a\n#define STR(a) STR_(a)\n#define SET(a, b) defined(a##b)\n"
        "constexpr int length = sizeof(STR(CAT(MY, VAL)));\n#if SET(F, G)\nconstexpr int set = 100;\n#else\nconstexpr "
        "int set = 0;\n#endif\n");
  EXPECT_THAT(create(with({}, "length + set")), stores(6, created));
  EXPECT_THAT(create(with({{"MYVAL", "12"}}, "length + set")), stores(3, created));
  EXPECT_THAT(create(with({{"MYVAL", "123"}, {"FG", ""}}, "length + set")), stores(104, created));
}

TEST_F(Sharing, APreambleThatNeedsAPastedMacroStillGetsItsPch) {
  write("include/h.h", "#define CAT(a, b) a##b\nconstexpr int value = CAT(MY, VAL);\n");
  EXPECT_THAT(create(with({{"MYVAL", "5"}}, "value")), stores(5, created));
}

TEST_F(Sharing, AHeaderThatNamesTheSourceTiesThePchToIt) {
  write("include/h.h", "constexpr int length = sizeof(__BASE_FILE__);\n");
  Request request = storing("length");
  EXPECT_THAT(create(request), stores(10, created));
  request.name = "k.cu";
  EXPECT_THAT(create(request), stores(5, created));
}

TEST_F(Sharing, ReplacingAHeaderWithItsCopyDoesNotConfuseItWithAnother) {
  const std::string text = "#pragma once\nconstexpr int value = 1;\n";
  write("include/h.h", text);
  EXPECT_THAT(create(storing("value")), stores(1, created));
  // The old inode now belongs to another header.
  fs::rename(folder / "include/h.h", folder / "include/later.h");
  std::ofstream(folder / "include/later.h") << "constexpr int later = 2;\n";
  write("include/h.h", text);
  EXPECT_THAT(
      compile(storing("value + later", "#include <h.h>\nint;\n#include <later.h>\n#include <../include/h.h>\n")),
      stores(3, hit));
}

TEST_F(Sharing, WhatRulesAPchOutIsInTheRecord) {
  const auto reason = [&](const Request& request) { return create(request).record().pch_reason; };
  EXPECT_THAT(reason(storing("1", "const int n = 1;\n#include <h.h>\n")), HasSubstr("ahead of all code"));
  EXPECT_THAT(reason(storing("1", "#pragma nv_no_pch\n#include <h.h>\n")), HasSubstr("nv_no_pch"));
  Request timed = storing("1");
  timed.options.flags = {"--time=-"};
  EXPECT_THAT(reason(timed), HasSubstr("--time"));
  write("include/h.h", "constexpr int length = sizeof(__DATE__);\n");
  EXPECT_THAT(create(storing("length")), stores(12, unavailable));
  const std::uint64_t compiles = counters().compiles;
  EXPECT_THAT(create(storing("length")), stores(12, unavailable));
  EXPECT_EQ(counters().compiles, compiles + 1);
}

}  // namespace
}  // namespace preheat
