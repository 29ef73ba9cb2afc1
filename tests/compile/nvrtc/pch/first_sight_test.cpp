// The PCH of a new preamble is made at once. That costs no second compile, and pushes out nothing that is in use.
#include "support/sandbox.hpp"

namespace preheat {
namespace {

using enum PchStatus;

class FirstSight : public Sandbox {
 protected:
  void SetUp() override { write("include/h.h", "#define VALUE 11\n"); }

  Artifact compile(const Request& request) const { return Compiler(settings).compile(request); }
  /// A request that shares its PCH only with those of the same `serial`.
  Request unrelated(int serial) const {
    Request request = storing("VALUE");
    request.options.defines["__SERIAL"] = std::to_string(serial);
    return request;
  }
  /// How many compiles `request` takes to fail, as it must, with the log of a plain compile.
  std::uint64_t compiles_to_fail(const Request& request) const {
    const std::string plain = error_of([&] { return Compiler({.pch = PchMode::off}).compile(request); }).log();
    const std::uint64_t before = counters().compiles;
    EXPECT_EQ(error_of([&] { return compile(request); }).log(), plain);
    return counters().compiles - before;
  }
};

TEST_F(FirstSight, OneCompileGivesBothThePchAndTheCode) {
  write("include/h.h", "#include <nested.h>\n");
  write("include/nested.h", "#ifndef GUARD\n#define GUARD\n#include \"deep.h\"\n#endif\n");
  write("include/deep.h", "constexpr int value = READ;\n");
  Request request = storing("value + UNREAD");
  request.options.defines = {{"READ", "10"}, {"UNREAD", "1"}};
  const std::uint64_t before = counters().compiles;
  EXPECT_THAT(compile(request), stores(11, created));
  EXPECT_EQ(counters().compiles, before + 1);
  request.options.defines["UNREAD"] = "2";
  EXPECT_THAT(compile(request), stores(12, hit));
}

TEST_F(FirstSight, AMacroThatOnlyAConditionalHeaderReadsIsNoticed) {
  write("include/h.h", "#ifdef __CUDACC__\n#include <nested.h>\n#endif\n");
  write("include/nested.h", "#ifndef READ\n#define READ 1\n#endif\nconstexpr int value = READ;\n");
  Request request = storing("value");
  request.options.defines = {{"READ", "10"}};
  EXPECT_THAT(compile(request), stores(10, created));
}

TEST_F(FirstSight, ATypoCostsOneCompileAndLeavesThePch) {
  Request request = storing("oops + EXTRA");
  request.options.defines["EXTRA"] = "1";
  EXPECT_EQ(compiles_to_fail(request), 1U);
  EXPECT_THAT(compile(storing("VALUE")), stores(11, hit));
}

TEST_F(FirstSight, APreambleThatFailsCostsOneCompileWhateverItsMacros) {
  for (const char* broken : {"#include <missing.h>\n", "int x = oops;\n"}) {
    write("include/h.h", std::string("#if READ == 2\n#warning read\n#endif\n") + broken);
    Request request = storing("UNREAD + also");
    request.options.defines = {{"READ", "2"}, {"UNREAD", "1"}};
    for (int ask = 0; ask < 2; ++ask) EXPECT_EQ(compiles_to_fail(request), 1U);
  }
}

TEST_F(FirstSight, AnErrorThatComesOfLeavingOutAPastedMacroIsNotTheAnswer) {
  write("include/h.h", "#define CAT(a, b) a##b\n#if !CAT(HAS_, THING)\n#include <missing.h>\n#endif\n");
  Request request = storing("7");
  request.options.defines["HAS_THING"] = "1";
  EXPECT_THAT(compile(request), stores(7, created));
}

TEST_F(FirstSight, NvrtcsOwnWarningsAboutAPchAreNeverSeen) {
  write("include/open.h", "namespace open {\n");
  for (const char* flag : {"--brief-diagnostics=true", "--diag-error=20283", "--diag-warn=20283"}) {
    for (const char* ahead : {"#include <h.h>\nstruct Code;\n#line 9\n", "#include <open.h>\n}\n"}) {
      Request request = storing("sizeof(__DATE__)", ahead);
      request.options.flags = {flag};
      EXPECT_EQ(compile(request).log(), "");
    }
  }
}

TEST_F(FirstSight, TheResultDependsOnHeadersOnBothSidesOfThePreamble) {
  settings.cache = true;
  const Request request = storing("VALUE + later", "#include <h.h>\nstruct Code;\n#include <later.h>\n");
  write("include/later.h", "constexpr int later = 1;\n");
  EXPECT_THAT(compile(request), stores(12, created));
  EXPECT_THAT(compile(request), stores(12, Origin::disk));
  write("include/later.h", "constexpr int later = 2;\n");
  EXPECT_THAT(compile(request), stores(13, hit));
}

TEST_F(FirstSight, AHeaderUnderEditGetsNoMorePchUntilItRests) {
  int value = 0;
  for (const PchStatus status : {created, created, skipped, skipped, skipped}) {
    write("include/h.h", "#define VALUE " + std::to_string(++value) + "\n");
    EXPECT_THAT(compile(storing("VALUE")), stores(value, status));
  }
  EXPECT_THAT(compile(storing("VALUE")), stores(value, created));
  write("include/h.h", "#define VALUE 99\n");
  EXPECT_THAT(compile(storing("VALUE")), stores(99, created));
}

TEST_F(FirstSight, EditsDoNotPushOutTheHeaderStatesThatAreInUse) {
  const auto with_header = [&](int value) {
    write("include/h.h", "#define VALUE " + std::to_string(value) + "\n");
    return compile(storing("VALUE"));
  };
  for (int value = 1; value <= 4; ++value) {
    for (const PchStatus status : {created, hit}) EXPECT_THAT(with_header(value), stores(value, status));
  }
  for (const int value : {5, 6}) EXPECT_THAT(with_header(value), stores(value, created));
  EXPECT_EQ(cached(".pch").size(), 5U);
  for (int value = 1; value <= 4; ++value) EXPECT_THAT(with_header(value), stores(value, hit));
}

TEST_F(FirstSight, VariantsThatTheHeadersTellApartWaitForTheirSecondSighting) {
  write("include/h.h", "constexpr int value = SIZE;\n");
  const auto variant = [&](int size) {
    Request request = storing("value");
    request.options.defines["SIZE"] = std::to_string(size);
    return compile(request);
  };
  for (int size = 1; size <= 5; ++size) EXPECT_THAT(variant(size), stores(size, size <= 2 ? created : skipped));
  EXPECT_EQ(cached(".pch").size(), 2U);
  EXPECT_THAT(variant(4), stores(4, created));
  EXPECT_THAT(variant(1), stores(1, hit));
}

TEST_F(FirstSight, PreamblesThatNeverComeAgainShareAFifthOfTheCache) {
  for (const PchStatus status : {created, hit}) EXPECT_THAT(compile(unrelated(0)), stores(11, status));
  settings.cache_size = fs::file_size(cached(".pch").at(0)) * 25 / 2;
  for (int serial = 1; serial <= 5; ++serial) EXPECT_THAT(compile(unrelated(serial)), stores(11, created));
  EXPECT_EQ(cached(".pch").size(), 3U);
  for (const int serial : {0, 4, 5}) EXPECT_THAT(compile(unrelated(serial)), stores(11, hit));
}

TEST_F(FirstSight, InAFullCacheOnlyAPreambleThatComesAgainTakesAnothersPlace) {
  for (const PchStatus status : {created, hit}) EXPECT_THAT(compile(unrelated(0)), stores(11, status));
  settings.cache_size = fs::file_size(cached(".pch").at(0)) * 3 / 2;
  EXPECT_THAT(compile(unrelated(1)), stores(11, skipped));
  EXPECT_THAT(compile(unrelated(0)), stores(11, hit));
  for (const PchStatus status : {created, hit}) EXPECT_THAT(compile(unrelated(1)), stores(11, status));
}

TEST_F(FirstSight, APchThatWasNeverReusedGoesBeforeOlderResults) {
  settings.cache = true;
  EXPECT_THAT(compile(storing("1", "")), stores(1, Origin::compiler));
  EXPECT_THAT(compile(unrelated(0)), stores(11, created));
  settings.cache_size = fs::file_size(cached(".pch").at(0));
  EXPECT_THAT(compile(storing("2", "")), stores(2, Origin::compiler));
  EXPECT_THAT(cached(".pch"), IsEmpty());
  EXPECT_THAT(compile(storing("1", "")), stores(1, Origin::disk));
}

}  // namespace
}  // namespace preheat
