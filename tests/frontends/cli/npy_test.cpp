#include "frontends/cli/npy.hpp"

#include <random>

#include "support/sandbox.hpp"

namespace preheat::cli {
namespace {

TEST(Npy, WhatIsWrittenReadsBack) {
  NpyArray array = NpyArray::make('f', 4, {2, 3});
  array.data[5] = 'x';
  const NpyArray read = NpyArray::parse(array.serialise(), "a.npy");
  EXPECT_EQ(read.dtype(), "float32");
  EXPECT_THAT(read.shape, ElementsAre(2, 3));
  EXPECT_EQ(read.data, array.data);
}

TEST(Npy, AnyDamageIsRefusedOrLeavesAWholeArray) {
  const std::string whole = NpyArray::make('i', 2, {4, 5}).serialise();
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string bytes = whole.substr(0, round % 2 == 0 ? whole.size() : random() % whole.size() + 1);
    bytes[random() % bytes.size()] = static_cast<char>(random());
    try {
      const NpyArray array = NpyArray::parse(bytes, "a.npy");
      std::uint64_t size = array.item_size;
      for (const std::uint64_t extent : array.shape) size *= extent;
      ASSERT_EQ(array.data.size(), size);
    } catch (const Error& error) {
      ASSERT_THAT(error.message(), HasSubstr("a.npy"));
      ++refused;
    }
  }
  EXPECT_GT(refused, 2500);
}

}  // namespace
}  // namespace preheat::cli
