// Whatever happens to a PCH, the request gets its code.
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <fstream>

#include "compile/nvrtc/pch/entry.hpp"
#include "support/sandbox.hpp"
#include "util/private_files.hpp"
#include "util/serial.hpp"

namespace preheat {
namespace {

using enum PchStatus;

class PchFaults : public Sandbox {
 protected:
  void SetUp() override { write("include/h.h", "#define VALUE 11\n"); }

  Request reused(const std::string& value, const std::string& preamble = "#include <h.h>\n") const {
    Request request = storing(value, preamble);
    request.reuse_preamble = true;
    return request;
  }
  /// It runs before the first use of a PCH at the latest.
  void run_self_test() const {
    const Request request = reused("1", "#include <h.h>\n#include <h.h>\n");
    for (const PchStatus status : {created, hit}) EXPECT_THAT(Compiler(settings).compile(request), stores(1, status));
  }
  /// A header whose PCH needs some 20 MiB.
  void write_large_header() const {
    std::string text;
    for (int i = 0; i < 6000; ++i) text += "struct S" + std::to_string(i) + " { int a, b, c; };\n";
    write("include/large.h", text);
  }
};

class PchModes : public PchFaults, public testing::WithParamInterface<PchMode> {
 protected:
  PchModes() { settings.pch = GetParam(); }
  fs::path the_pch() const {
    for (fs::recursive_directory_iterator file(folder), end; file != end; ++file) {
      // The self-test may still be running, with a PCH of its own in such a folder.
      if (file->path().extension() == ".tmp") file.disable_recursion_pending();
      if (file->path().extension() == ".pch") return *file;
    }
    return {};
  }
};

INSTANTIATE_TEST_SUITE_P(Both, PchModes, testing::Values(PchMode::automatic, PchMode::process),
                         [](const auto& mode) { return std::string(to_string(mode.param)); });

TEST_P(PchModes, ADamagedPchIsNoticedAndMadeAgain) {
  const Compiler compiler(settings);
  EXPECT_THAT(compiler.compile(reused("VALUE")), stores(11, created));
  const std::vector<std::function<void(const fs::path&)>> damages{
      [](const fs::path& pch) { flip_bit(pch, 20); },
      [](const fs::path& pch) { flip_bit(pch, fs::file_size(pch) / 2); },
      [](const fs::path& pch) { flip_bit(pch, fs::file_size(pch) - 1); },
      [](const fs::path& pch) { fs::resize_file(pch, fs::file_size(pch) / 2); },
      [](const fs::path& pch) { fs::resize_file(pch, 0); },
  };
  for (const auto& damage : damages) {
    const Counters before = counters();
    damage(the_pch());
    EXPECT_THAT(compiler.compile(storing("VALUE")), stores(11, fallback));
    EXPECT_EQ(counters().worker_crashes, before.worker_crashes);
    EXPECT_EQ(counters().pch_fallbacks, before.pch_fallbacks + 1);
    EXPECT_THAT(compiler.compile(storing("VALUE")), stores(11, created));
  }
}

TEST_P(PchModes, ASmallHeapGrowsAndHarmsNoOtherDomain) {
  settings.pch_heap_size = 8 << 20;
  write_large_header();
  const Compiler compiler(settings);
  EXPECT_THAT(compiler.compile(reused("VALUE")), stores(11, created));
  const Artifact large = compiler.compile(reused("sizeof(S7)", "#include <large.h>\n"));
  EXPECT_THAT(large, stores(12, created));
  EXPECT_GT(large.record().pch_bytes, 8U << 20);
  EXPECT_THAT(compiler.compile(storing("VALUE")), stores(11, hit));
  EXPECT_THAT(compiler.compile(storing("sizeof(S7)", "#include <large.h>\n")), stores(12, hit));
}

TEST_P(PchModes, AUsersErrorCostsOneCompileAndKeepsTheDomain) {
  const Compiler compiler(settings);
  EXPECT_THAT(compiler.compile(reused("VALUE")), stores(11, created));
  const std::uint64_t compiles = counters().compiles;
  const Error error = error_of([&] { static_cast<void>(compiler.compile(storing("oops"))); });
  EXPECT_THAT(error.log(), HasSubstr("kernel.cu(2): error: identifier \"oops\""));
  EXPECT_EQ(error.record().pch, hit);
  EXPECT_EQ(counters().compiles, compiles + 1);
  EXPECT_THAT(compiler.compile(storing("VALUE")), stores(11, hit));
}

TEST_F(PchFaults, AnErrorInAHeaderCostsOneCompileToo) {
  const Compiler compiler(settings);
  EXPECT_THAT(compiler.compile(reused("VALUE")), stores(11, created));
  for (const char* broken : {"int x = oops;\n", "#include <missing.h>\n"}) {
    write("include/h.h", broken);
    const std::string plain =
        error_of([&] { static_cast<void>(Compiler({.pch = PchMode::off}).compile(reused("also"))); }).log();
    for (int ask = 0; ask < 3; ++ask) {
      const std::uint64_t compiles = counters().compiles;
      EXPECT_EQ(error_of([&] { static_cast<void>(compiler.compile(reused("also"))); }).log(), plain);
      EXPECT_EQ(counters().compiles, compiles + 1);
    }
  }
  write("include/h.h", "#define VALUE 12\n");
  EXPECT_THAT(compiler.compile(reused("VALUE")), stores(12, created));
}

TEST_F(PchFaults, APchServesWorkersWithAnotherHeapSize) {
  write_large_header();
  EXPECT_THAT(Compiler(settings).compile(reused("sizeof(S7)", "#include <large.h>\n")), stores(12, created));
  settings.pch_heap_size = 1;
  EXPECT_THAT(Compiler(settings).compile(reused("sizeof(S7)", "#include <large.h>\n")), stores(12, hit));
}

TEST_F(PchFaults, AnyOtherStoredFileMayBeDamaged) {
  Request request = reused("VALUE + EXTRA");
  request.options.defines["EXTRA"] = "1";
  EXPECT_THAT(Compiler(settings).compile(request), stores(12, created));
  for (const char* extension : {".entry", ".names"}) {
    flip_bit(cached(".proof").at(0), 20);
    flip_bit(cached(extension).at(0), 30);
    EXPECT_THAT(Compiler(settings).compile(request), stores(12, created));
  }
  fs::remove(cached(".pch").at(0));
  EXPECT_THAT(Compiler(settings).compile(request), stores(12, fallback));
}

TEST_F(PchFaults, TheCacheMayBeDeletedUnderARunningCompiler) {
  const Compiler compiler(settings);
  EXPECT_THAT(compiler.compile(reused("VALUE")), stores(11, created));
  remove_tree(folder / "cache");
  EXPECT_THAT(compiler.compile(reused("VALUE")), stores(11, created));
}

TEST_F(PchFaults, ACrashWithAPchMeansOnePlainRetry) {
  const Compiler compiler(settings);
  EXPECT_THAT(compiler.compile(reused("VALUE")), stores(11, created));
  Request request = endless("#include <h.h>\nextern \"C\" __global__ void k(int* out) { *out = VALUE; }\n");
  const Job job = compiler.submit(request);
  const pid_t worker = busy_worker();
  write("include/twice0.h", "");  // So that the retry ends.
  ::kill(worker, SIGSEGV);
  EXPECT_THAT(job.get(), stores(11, fallback));
  EXPECT_THAT(job.get().record().pch_reason, HasSubstr("Segmentation fault"));
}

TEST_F(PchFaults, TheLeastRecentlyUsedGoFirst) {
  const auto preamble = [](int i) { return "#include <h.h>\n#undef __N" + std::to_string(i) + "\n#include <h.h>\n"; };
  EXPECT_THAT(Compiler(settings).compile(reused("1", preamble(0))), stores(1, created));
  settings.cache_size = fs::file_size(cached(".pch").at(0)) * 5 / 2;
  const Compiler compiler(settings);
  EXPECT_THAT(compiler.compile(reused("1", preamble(1))), stores(1, created));
  EXPECT_THAT(compiler.compile(reused("1", preamble(0))), stores(1, hit));
  EXPECT_THAT(compiler.compile(reused("1", preamble(2))), stores(1, created));
  EXPECT_EQ(cached(".pch").size(), 2U);
  EXPECT_THAT(compiler.compile(storing("1", preamble(0))), stores(1, hit));
  EXPECT_THAT(compiler.compile(storing("1", preamble(1))), stores(1, skipped));
}

TEST_F(PchFaults, APchLargerThanTheCapIsNotKept) {
  settings.cache_size = 1 << 20;
  EXPECT_THAT(Compiler(settings).compile(reused("VALUE")), stores(11, unavailable));
  EXPECT_THAT(cached(".pch"), IsEmpty());
  settings.cache_size.reset();
  EXPECT_THAT(Compiler(settings).compile(storing("VALUE")), stores(11, created));
}

TEST_F(PchFaults, AFullDiskCostsOneWarning) {
  write_large_header();
  rlimit limit{};
  ::getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit small{6 << 20, limit.rlim_max};  // Workers inherit it, and their writes fail as on a full disk.
  ::setrlimit(RLIMIT_FSIZE, &small);
  const Compiler compiler(settings);
  EXPECT_THAT(compiler.compile(reused("VALUE")), stores(11, unavailable));
  EXPECT_THAT(compiler.compile(reused("sizeof(S7)", "#include <large.h>\n")), stores(12, unavailable));
  ::setrlimit(RLIMIT_FSIZE, &limit);
  EXPECT_THAT(warnings(), ElementsAre(HasSubstr("is the disk full")));
}

TEST_F(PchFaults, ADirectoryThatOthersCanWriteIsNotTrusted) {
  EXPECT_THAT(Compiler(settings).compile(reused("VALUE")), stores(11, created));
  EXPECT_EQ(fs::status(folder / "cache/pch").permissions(), fs::perms::owner_all);
  ::chmod((folder / "cache/pch").c_str(), 0777);
  EXPECT_THAT(Compiler(settings).compile(reused("VALUE")), stores(11, created));
  EXPECT_THAT(warnings(), ElementsAre(HasSubstr("other users can write")));
  EXPECT_THAT(Compiler(settings).compile(reused("VALUE")), stores(11, hit));
}

TEST_F(PchFaults, WithNowhereToWriteItStillCompiles) {
  settings.cache_dir = write("a file", "") / "cache";
  const Variable temporary("TMPDIR", folder / "a file");
  const Compiler compiler(settings);
  for (int ask = 0; ask < 3; ++ask) EXPECT_THAT(compiler.compile(reused("VALUE")), stores(11, unavailable));
  EXPECT_EQ(warnings().size(), 1U);
}

TEST_F(PchFaults, ProcessModeLeavesNothingBehind) {
  settings.pch = PchMode::process;
  for (int process = 0; process < 2; ++process) {
    const Compiler compiler(settings);
    EXPECT_THAT(compiler.compile(storing("VALUE")), stores(11, created));
    const auto jobs = compiler.submit_all({storing("1"), storing("1"), storing("1")});  // On more than one worker.
    for (const Job& job : jobs) EXPECT_THAT(job.get(), stores(1, hit));
  }
  EXPECT_THAT(list_directory(folder / "tmp"), IsEmpty());
  EXPECT_FALSE(fs::exists(folder / "cache"));
}

TEST_F(PchFaults, OffIsOff) {
  settings.pch = PchMode::off;
  EXPECT_THAT(Compiler(settings).compile(reused("VALUE")), stores(11, off));
  EXPECT_FALSE(fs::exists(folder / "cache"));
}

TEST_F(PchFaults, ACompilerThatFailedTheSelfTestDropsToProcessMode) {
  run_self_test();
  write_checksummed(cached(".proof").at(0), serialise(SelfTestResult{.detail = "a PCH changed the result"}));
  const Compiler compiler(settings);
  EXPECT_THAT(compiler.compile(reused("VALUE")), stores(11, created));
  EXPECT_THAT(compiler.compile(reused("VALUE")), stores(11, hit));
  EXPECT_THAT(warnings(), ElementsAre(HasSubstr("the self-test failed: a PCH changed the result")));
}

TEST_F(PchFaults, WithNoProofOfWhichMacrosAreReadNoneIsLeftOut) {
  run_self_test();
  write_checksummed(cached(".proof").at(0), serialise(SelfTestResult{.pch_works = true, .detail = "no names"}));
  for (const int value : {1, 2}) {
    Request request = reused("EXTRA");
    request.options.defines["EXTRA"] = std::to_string(value);
    EXPECT_THAT(Compiler(settings).compile(request), stores(value, created));
  }
}

TEST_F(PchFaults, EvictionLeavesTheUsersOwnFilesAlone) {
  const fs::path theirs = write("cache/pch/mine/stdafx.h", "kept");
  fs::last_write_time(theirs, fs::file_time_type::clock::now() - std::chrono::hours(400));
  EXPECT_THAT(Compiler(settings).compile(reused("VALUE")), stores(11, created));
  EXPECT_EQ(read_file_or_empty(theirs), "kept");
}

TEST_F(PchFaults, TheCompilersOwnTroubleIsNotTakenForABrokenPreamble) {
  EXPECT_TRUE(in_child([&] {
    const rlimit small{50'000, 50'000};
    std::signal(SIGXFSZ, SIG_IGN);
    ::setrlimit(RLIMIT_FSIZE, &small);
    return !Compiler(settings).compile(reused("VALUE")).code().empty();
  }));
  EXPECT_THAT(Compiler(settings).compile(reused("VALUE")), stores(11, created));
}

TEST_F(PchFaults, AUsersWordsAreNotTakenForTheCompilers) {
  const Compiler compiler(settings);
  EXPECT_THAT(compiler.compile(reused("VALUE")), stores(11, created));
  const Request asserts = reused("1; static_assert(false, \"Internal error: precompiled header\")");
  EXPECT_EQ(error_of([&] { return compiler.compile(asserts); }).record().pch, hit);
  write("include/bad.h", "#error include the precompiled header first\n");
  EXPECT_THAT(error_of([&] { return compiler.compile(reused("1", "#include <bad.h>\n")); }).log(),
              HasSubstr("header first"));
  EXPECT_THAT(warnings(), IsEmpty());
}

TEST_F(PchFaults, ASourceThatItsHeaderIncludesIsNeverStale) {
  write("include/again.h", "#pragma once\n#define PASS\n#include \"kernel.cu\"\n#undef PASS\n");
  const Compiler compiler(settings);
  for (const int value : {1, 2}) {
    Request twice =
        reused("V", "#include <again.h>\n#ifdef PASS\nconstexpr int V = " + std::to_string(value) + ";\n#else\n");
    twice.source += "#endif\n";
    EXPECT_THAT(compiler.compile(twice), stores(value, unavailable));
  }
}

TEST_F(PchFaults, AConditionThatReachesItsLineNumberIsNotShared) {
  const std::string preamble =
      "#define L __LINE__\n#if L > 2\n#define V 1\n#else\n#define V 2\n#endif\n#include <h.h>\n";
  const Compiler compiler(settings);
  EXPECT_THAT(compiler.compile(reused("V", preamble)), stores(2, created));
  EXPECT_THAT(compiler.compile(reused("V", "\n\n" + preamble)), stores(1, created));
}

TEST_F(PchFaults, AHeaderThatBecomesALinkToItsTwinHasChanged) {
  const std::string text = "#pragma once\n#ifdef V\n#undef V\n#define V 2\n#else\n#define V 1\n#endif\n";
  write("include/a.h", text);
  const fs::path twin = write("include/b.h", text);
  const Compiler compiler(settings);
  EXPECT_THAT(compiler.compile(reused("V", "#include <a.h>\n#include <b.h>\n")), stores(2, created));
  fs::remove(twin);
  fs::create_symlink("a.h", twin);
  EXPECT_THAT(compiler.compile(reused("V", "#include <a.h>\n#include <b.h>\n")), stores(1, created));
}

}  // namespace
}  // namespace preheat
