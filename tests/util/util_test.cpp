#include <sys/stat.h>

#include <fstream>

#include "support/sandbox.hpp"
#include "util/config.hpp"
#include "util/fields.hpp"
#include "util/file_lock.hpp"
#include "util/hash.hpp"
#include "util/private_files.hpp"
#include "util/text.hpp"

namespace preheat {
namespace {

using namespace std::string_literals;
using Base = Sandbox;

TEST(Text, EveryEncodingGivesTheCleanText) {
  const std::string clean = "a\xC3\xA9\nb";
  for (const std::string& saved :
       {clean, "\xEF\xBB\xBF" + clean, "a\xC3\xA9\r\nb"s, "a\xC3\xA9\rb"s, "a\xE9\nb"s, clean + "\x1A", clean + '\0',
        "\xFF\xFE\x61\0\xE9\0\r\0\n\0b\0"s, "a\0\xE9\0\n\0b\0"s, "\xFE\xFF\0a\0\xE9\0\n\0b"s, "\0a\0\xE9\0\n\0b"s,
        "\xFF\xFE\0\0a\0\0\0\xE9\0\0\0\n\0\0\0b\0\0\0"s, "\0\0\0a\0\0\0\xE9\0\0\0\n\0\0\0b"s}) {
    EXPECT_EQ(decode_text(saved, "t"), clean) << testing::PrintToString(saved);
  }
  EXPECT_EQ(decode_text("\xFF\xFE\x3D\xD8\x25\xDD\x2D\x4E", "t"), "\xF0\x9F\x94\xA5\xE4\xB8\xAD");
  EXPECT_EQ(decode_text("", "t"), "");
}

TEST(Text, WhatIsNotTextIsRefusedByName) {
  EXPECT_THAT(error_of([] { decode_text("ab\ncd\0ef"s, "k.cu"); }).message(), HasSubstr("k.cu is not text: line 2"));
  EXPECT_THAT(error_of([] { decode_text("\xFF\xFE\x61\0\x62"s, "k.cu"); }).message(),
              HasSubstr("middle of a character"));
  EXPECT_THAT(error_of([] { decode_text("\xFF\xFE\x25\xDD", "k.cu"); }).message(), HasSubstr("no valid character"));
}

TEST(Hash, IsSha256AndFieldsDoNotRunTogether) {
  EXPECT_EQ(digest("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_NE(Fields().add("f", "ab").add("f", "c").digest(), Fields().add("f", "a").add("f", "bc").digest());
}

TEST(Config, ReadsSizesAsPeopleWriteThem) {
  EXPECT_EQ(parse_size("4096", "s"), 4096U);
  EXPECT_EQ(parse_size("512M", "s"), 512U << 20);
  EXPECT_EQ(parse_size(" 1.5 GiB ", "s"), 1536U << 20);
  EXPECT_EQ(parse_size("2kb", "s"), 2048U);
  for (const char* bad : {"", "big", "-1", "1X", "1Gx", "nan", "1e3", "99999999T"}) {
    EXPECT_THAT(error_of([&] { parse_size(bad, "SIZE"); }).message(), HasSubstr("SIZE is")) << bad;
  }
}

TEST(Config, AnArgumentBeatsItsVariable) {
  const Variable jobs("PREHEAT_JOBS", "3");
  const Variable heap("PREHEAT_PCH_HEAP_SIZE", "300M");
  EXPECT_EQ(Compiler().settings().jobs, 3);
  EXPECT_EQ(Compiler({.jobs = 5}).settings().jobs, 5);
  EXPECT_EQ(Compiler().settings().pch_heap_size, 300U << 20);
}

TEST(Config, ABadVariableIsNamed) {
  for (const auto& [name, value] : {std::pair{"PREHEAT_JOBS", "0"},
                                    {"PREHEAT_JOBS", "many"},
                                    {"PREHEAT_JOBS", "99999"},
                                    {"PREHEAT_PCH", "on"},
                                    {"PREHEAT_TIMEOUT", "-1"},
                                    {"PREHEAT_TIMEOUT", "nan"},
                                    {"PREHEAT_PCH_HEAP_SIZE", "1T"},
                                    {"PREHEAT_WORKER_MEMORY", "1"}}) {
    const Variable variable(name, value);
    EXPECT_THAT(error_of([] { static_cast<void>(Compiler()); }).message(), HasSubstr(name));
  }
}

TEST_F(Base, ALowMemoryLimitMeansFewerWorkers) {
  write("proc/self/cgroup", "0::/job/step\n");
  write("sys/fs/cgroup/job/step/memory.max", "max\n");
  write("sys/fs/cgroup/job/memory.max", "1610612736\n");
  Resources resources = Resources::detect(folder);
  EXPECT_EQ(resources.memory, 1536U << 20);
  resources.cores = 64;
  EXPECT_EQ(resources.workers(), 1);
  resources.memory = std::uint64_t{6} << 30;
  EXPECT_EQ(resources.workers(), 6);
}

TEST_F(Base, OlderControlGroupsAreReadToo) {
  write("proc/self/cgroup", "4:memory:/not/mounted\n3:cpu,cpuacct:/\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "536870912\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(Resources::detect(folder).memory, 512U << 20);
  EXPECT_EQ(Resources::detect(folder).cores, 1);
}

TEST_F(Base, ALockIsLostByASilentHolder) {
  const auto holder = FileLock::try_acquire(folder / "lock");
  ASSERT_TRUE(holder);
  EXPECT_FALSE(FileLock::try_acquire(folder / "lock"));
  fs::last_write_time(folder / "lock", fs::file_time_type::clock::now() - std::chrono::seconds(10));
  EXPECT_TRUE(FileLock::try_acquire(folder / "lock"));
}

TEST_F(Base, ASealedFileIsReadOnlyIfWholeAndPrivate) {
  write_checksummed(folder / "a", "text");
  EXPECT_EQ(read_checksummed(folder / "a"), "text");
  fs::copy_file(folder / "a", folder / "b");
  EXPECT_FALSE(read_checksummed(folder / "b"));
  ::chmod((folder / "a").c_str(), 0666);
  EXPECT_FALSE(read_checksummed(folder / "a"));
  write_checksummed(folder / "a", "text");
  std::ofstream(folder / "a", std::ios::app) << "!";
  EXPECT_FALSE(read_checksummed(folder / "a"));
}

TEST_F(Base, AnOutputKeepsALinkAndAFailureLeavesNoLitter) {
  fs::create_symlink(write("real", "old"), folder / "link");
  write_output(folder / "link", "new");
  EXPECT_EQ(read_file(folder / "real", 10), "new");
  EXPECT_THAT(error_of([&] { write_file(folder / "tmp", "x"); }).message(), HasSubstr("Is a directory"));
  EXPECT_THAT(list_directory(folder), ElementsAre("link", "real", "tmp"));
  EXPECT_THAT(error_of([&] { read_file("/dev/zero", 1 << 20); }).message(), HasSubstr("limit of 1 MiB"));
}

}  // namespace
}  // namespace preheat
