#include "compile/nvrtc/pch/preamble.hpp"

#include <random>

#include "support/sandbox.hpp"

namespace preheat {
namespace {

Preamble of(std::string source, std::map<std::string, std::string> defines = {}, const std::string& flags = {}) {
  return {{.source = std::move(source), .options = {.defines = std::move(defines)}}, flags};
}

TEST(Preamble, EndsAtTheLastIncludeAheadOfCode) {
  for (const auto& [preamble, rest] : std::vector<std::pair<std::string, std::string>>{
           {"/* licence\n#include <no> */\n#pragma once\n#include <a>\n", "#define B 1\nint x;\n#include <c>\n"},
           {"#if A\n#include <a>\n#else\n#include \"b\"\n#endif\n", "#if B\n#include <c>\nint x;\n#endif\n"},
           {"// spliced \\\nint x;\n  # include <a//b> // c\n", "#line 7\n#include <b>\n"},
           {"#define S \"/*\" \\\n 1\n#include <a> /* over\n lines */\n", "#define R R\"(\n#include <b>\n)\"\n"},
           {"#include <a>", ""},
           {"#ifndef GUARD\n#define GUARD\n#include <a>\n", "int x;\n#endif\n"},
           {"#define A \\\r\n 1\r\n#include <a>\r\n", "int x;\r\n"},
           {"", "// all\r#include <a>\r"},
           {"", "#ifndef NEVER_CLOSED\n#include <a>\nint x;\n"},
           {"", "/* never closed\n#include <a>\n"}}) {
    EXPECT_EQ(of(preamble + rest).size(), preamble.size()) << preamble << rest;
    EXPECT_EQ(of(preamble + rest).no_pch_reason().empty(), !preamble.empty());
  }
}

TEST(Preamble, TakesInCodeOnlyToReachAHeavierInclude) {
  for (const auto& [preamble, rest] : std::vector<std::pair<std::string, std::string>>{
           {"#include <cuda_fp16.h>\nstruct S { int x; };\n#include <cub/a.cuh>\n", "int y;\n"},
           {"#include \"own.h\"\ntypedef int T;\n#include <cub/a.cuh>\n", ""},
           {"#include \"own.h\"\n", "struct S {};\n#include <cub/a.cuh>\n"},
           {"#include <cub/a.cuh>\n", "typedef int T;\n#include <cuda/std/functional>\n"},
           {"#include <cub/a.cuh>\n", "#if MODE == 2\n#include <cub/b.cuh>\nint x;\n#endif\n"},
           {"", "void f() {\n#include <a>\n}\n"},
           {"", "typedef int T; auto s = R\"(\n#include <a>\n)\";\n"},
           {"", "__global__ void k() {}\n#include <a>\n"}})
    EXPECT_EQ(of(preamble + rest).size(), preamble.size()) << preamble << rest;
}

TEST(Preamble, TakesInNoDeclarationThatAPreIncludedMacroCouldChange) {
  const std::string source = "LOCAL __device__ int one() { return 1; }\n#include <cub/a.cuh>\n";
  EXPECT_EQ(of(source).size(), source.size());
  for (const char* flag : {"--pre-include=pre.h", "--pre-include=/absolute/pre.h"})
    EXPECT_EQ(of(source, {}, flag).size(), 0) << flag;
}

TEST(Preamble, LeavesOutASmallInMemoryHeaderThatFollowsTheOthers) {
  const std::string library = "#include <cub/a.cuh>\n";
  const Request request{.source = library + "#include \"sizes.h\"\n", .headers = {{"sizes.h", "#define ROWS 4\n"}}};
  EXPECT_EQ(Preamble(request, {}).size(), library.size());
}

TEST(Preamble, AnIncludeGuardMovesWithItsTest) {
  const std::string source = "#ifndef GUARD\n#define GUARD\n#define ROWS 4\n#include <a>\nint x;\n#endif\n";
  EXPECT_THAT(of(source).late_macros({}), ElementsAre("GUARD", "ROWS"));
  EXPECT_EQ(of(source).digest({"GUARD", "ROWS"}), of("#include <a>\n").digest({}));
  EXPECT_THAT(of(source, {{"GUARD", "1"}}).late_macros({}), ElementsAre("ROWS"));
}

TEST(Preamble, CommentsAndLateMacrosAreNotPartOfIt) {
  const std::string plain = of("#include <a>\n").digest({});
  EXPECT_EQ(of("// c\n\n#define N 4\n#include <a> // d\n", {{"M", "2"}}).digest({"M", "N"}), plain);
  EXPECT_NE(of("#define N 4\n#include <a>\n").digest({}), plain);
  EXPECT_NE(of("#define N 4\n#include <a>\n").digest({}), of("#include <a>\n#define N 4\n#include <a>\n").digest({}));
}

TEST(Preamble, OnlyMacrosThatNothingElseNamesCanMove) {
  const Preamble preamble =
      of("#define FREE(x) x\n#ifndef DEFAULT\n#define DEFAULT 1\n#endif\n#define TWICE 1\n#define TWICE 1\n#define "
         "GONE\n#undef GONE\n"
         "#if TESTED\n#define INSIDE\n#endif\n#define HEADER <a>\n#include HEADER\n",
         {{"DEFAULT", "2"}, {"TESTED", "1"}, {"__RESERVED", "1"}, {"ODD", "/*"}, {"UNSET", "1"}, {"PLAIN", "\"a b\""}},
         "-UUNSET");
  EXPECT_THAT(preamble.late_macros({}), ElementsAre("DEFAULT", "FREE", "PLAIN"));
  EXPECT_THAT(preamble.late_macros({"FREE"}), ElementsAre("DEFAULT", "PLAIN"));
}

TEST(Preamble, AnyTextCanBeRewrittenAndKeepsItsBody) {
  const std::vector<std::string> pieces{"#include <a>\n",
                                        "#define A 1\n",
                                        "#ifndef A\n",
                                        "#endif\n",
                                        "#if 1\n",
                                        "#elif 1\n",
                                        "#else\n",
                                        "#line 3\n",
                                        "typedef int T;",
                                        "{",
                                        "}",
                                        "\r",
                                        "/*",
                                        "*/",
                                        "//",
                                        "\\",
                                        "\n",
                                        "\"",
                                        "'",
                                        "#",
                                        "<",
                                        "x",
                                        "#define\n",
                                        "#include"};
  std::mt19937 random(1);
  for (int round = 0; round < 20000; ++round) {
    std::string source;
    for (auto count = random() % 10; count > 0; --count) source += pieces[random() % pieces.size()];
    const Preamble preamble = of(source);
    ASSERT_LE(preamble.size(), source.size());
    if (!preamble.no_pch_reason().empty()) continue;
    const std::string rewritten = preamble.rewrite(source, preamble.late_macros({}), PchAction::create).source;
    ASSERT_TRUE(rewritten.ends_with(source.substr(preamble.size()))) << source;
  }
}

}  // namespace
}  // namespace preheat
