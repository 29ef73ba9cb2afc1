#include "kernels/program/arguments.hpp"

#include <bit>
#include <cmath>
#include <cstring>

#include "support/sandbox.hpp"

// Stand-ins for CUDA's types, which are told apart by name.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
struct __half {
  std::uint16_t bits;
};
struct __nv_bfloat16 {
  std::uint16_t bits;
};
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace preheat {
namespace {

using enum TypeKind;

const Parameter int32{"int", signed_integer, 4};
const Parameter uint8{"unsigned char", unsigned_integer, 1};
const Parameter int64{"long", signed_integer, 8};
const Parameter float32{"float", floating_point, 4};
const Parameter half{"__half", other, 2};
const Parameter ints{"int*", pointer, 8, signed_integer, 4};
const Parameter const_ints{"int const*", pointer, 8, signed_integer, 4, true};
const Parameter halves{"__half const*", pointer, 8, other, 2, true};

/// What the driver would get.
template <class T>
std::uint64_t passed(const Parameter& parameter, const T& value) {
  const Argument argument = Argument::of(value);
  void* place = nullptr;
  std::uint64_t converted = 0;
  Signature("k", {&parameter, 1}).bind({&argument, 1}, &place, &converted);
  std::uint64_t bits = 0;
  std::memcpy(&bits, place, parameter.size);
  return bits;
}

template <class T>
std::string refusal(const Parameter& parameter, const T& value) {
  return error_of([&] { passed(parameter, value); }).message();
}

TEST(Arguments, NumbersConvertWhenTheyFit) {
  EXPECT_EQ(passed(float32, 2.0), std::bit_cast<std::uint32_t>(2.0F));
  EXPECT_EQ(passed(float32, 3), std::bit_cast<std::uint32_t>(3.0F));
  EXPECT_EQ(passed(int32, std::size_t{7}), 7U);
  EXPECT_EQ(passed(int64, short{-2}), static_cast<std::uint64_t>(-2));
  EXPECT_EQ(passed(uint8, 255), 255U);
  EXPECT_EQ(passed({"bool", boolean, 1}, 1), 1U);
  EXPECT_EQ(refusal(int32, 2.0), "argument 1 of k must be int, and was given double");
  EXPECT_THAT(refusal(int32, 1L << 31), HasSubstr("2147483648, which does not fit"));
  EXPECT_THAT(refusal(uint8, -1), HasSubstr("does not fit"));
  EXPECT_THAT(refusal(int64, ~0UL), HasSubstr("does not fit"));
  EXPECT_THAT(refusal(float32, 1e300), HasSubstr("does not fit"));
}

TEST(Arguments, SixteenBitFloatsRoundToNearestEven) {
  for (const auto& [value, bits] : std::vector<std::pair<double, unsigned>>{{1, 0x3C00},
                                                                            {-0.0, 0x8000},
                                                                            {0.1, 0x2E66},
                                                                            {65504, 0x7BFF},
                                                                            {2049, 0x6800},
                                                                            {2051, 0x6802},
                                                                            {2047.9, 0x6800},
                                                                            {0x1p-24, 1},
                                                                            {0x1p-25, 0},
                                                                            {0x1p-14, 0x400},
                                                                            {-INFINITY, 0xFC00},
                                                                            {NAN, 0x7E00}}) {
    EXPECT_EQ(passed(half, value), bits) << value;
  }
  EXPECT_THAT(refusal(half, 65520), HasSubstr("does not fit"));
  EXPECT_EQ(passed({"__nv_bfloat16", other, 2}, -3.14159), 0xC049U);
}

TEST(Arguments, APointerMustPointToTheRightType) {
  int value = 0;
  const auto address = std::bit_cast<unsigned long long>(&value);
  EXPECT_EQ(passed(const_ints, &value), address);
  EXPECT_EQ(passed(ints, static_cast<void*>(&value)), address);
  EXPECT_EQ(passed(ints, address), address);
  EXPECT_EQ(passed(ints, nullptr), 0U);
  EXPECT_EQ(refusal(ints, static_cast<long*>(nullptr)), "argument 1 of k must be int*, and was given long*");
  EXPECT_THAT(refusal(ints, static_cast<float*>(nullptr)), HasSubstr("given float*"));
  EXPECT_THAT(refusal(ints, static_cast<const int*>(nullptr)), HasSubstr("given int const*"));
  EXPECT_THAT(refusal(ints, std::size_t{8}), HasSubstr("given unsigned long"));
  EXPECT_THAT(refusal(int64, &value), HasSubstr("given int*"));
}

TEST(Arguments, StructsGoBySizeAndCudasOwnByName) {
  struct Mirror {
    short a;
  };
  EXPECT_EQ(passed(half, Mirror{5}), 5U);
  EXPECT_EQ(passed(halves, static_cast<__half*>(nullptr)), 0U);
  EXPECT_THAT(refusal(halves, static_cast<__nv_bfloat16*>(nullptr)), HasSubstr("given __nv_bfloat16*"));
  EXPECT_THAT(refusal(half, __nv_bfloat16{}), HasSubstr("given __nv_bfloat16"));
  EXPECT_THAT(refusal({"Wide", other, 8}, Mirror{}), HasSubstr("of 2 bytes and not 8"));
}

TEST(Arguments, TheCountIsChecked) {
  const std::vector parameters{ints, float32};
  EXPECT_EQ(error_of([&] { Signature("k", parameters).bind({}, nullptr, nullptr); }).message(),
            "k takes 2 arguments (int*, float), and was given 0");
}

TEST(Arguments, AnArrayViewStandsForItsData) {
  std::array<int, 6> memory{};
  const std::array<std::int64_t, 2> shape{2, 3};
  const std::array<std::int64_t, 2> transposed{1, 2};
  EXPECT_EQ(passed(ints, ArrayView{memory.data(), Dtype::int32, shape}), std::bit_cast<std::uint64_t>(memory.data()));
  EXPECT_THAT(refusal(ints, ArrayView{memory.data(), Dtype::uint32, shape}), HasSubstr("an array of uint32"));
  EXPECT_THAT(refusal(ints, ArrayView{memory.data(), Dtype::int32, shape, transposed}), HasSubstr("not contiguous"));
  EXPECT_THAT(refusal(ints, ArrayView{memory.data(), Dtype::int32, {}, transposed}),
              HasSubstr("0 dimensions and 2 strides"));
  EXPECT_THAT(refusal(ints, ArrayView{memory.data()}), HasSubstr("neither a dtype nor an opaque_size"));
}

}  // namespace
}  // namespace preheat
