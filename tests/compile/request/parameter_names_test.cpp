#include "compile/request/parameter_names.hpp"

#include "support/sandbox.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Those of the kernel `ns::k<int>`, with commas between.
std::string names_in(const std::string& source, std::size_t count) {
  std::map<std::string, Symbol, std::less<>> kernels{{"ns::k<int>", {"k", true, std::vector<Parameter>(count)}}};
  find_parameter_names({.headers = {{"k.h", source}}}, kernels);
  std::vector<std::string> names(count);
  std::ranges::transform(kernels.begin()->second.parameters, names.begin(), &Parameter::name);
  return join(names, ",");
}

TEST(ParameterNames, AreReadFromTheDefinition) {
  EXPECT_EQ(names_in("__global__ void k(const float* __restrict__ x, unsigned long n) {}", 2), "x,n");
  EXPECT_EQ(
      names_in("__global__ void __launch_bounds__(128, 2)\nk(A<B<1, 2>, 3> a /* , b */, int c[4], int d = f(1, 2)) {",
               3),
      "a,c,d");
  EXPECT_EQ(names_in("__global__ void k(int old); void k(int host) {} __global__ void k(int now) { k(inner) {} }", 1),
            "now");
  EXPECT_EQ(names_in("__global__ void k(int a) {} __global__ void k(int b, int c) {} __global__ void j(int d) {}", 1),
            "a");
}

TEST(ParameterNames, StayEmptyWhereInDoubt) {
  EXPECT_EQ(names_in("__global__ void k(int, const T, ns::U, unsigned int, T* const, void (*f)(int x), int n) {}", 7),
            ",,,,,,n");
  EXPECT_EQ(names_in("__global__ void k(int a) {} __global__ void k(float b) {}", 1), "");
  EXPECT_EQ(names_in("__global__ void k(int a, T... rest) {}", 2), ",");
  EXPECT_EQ(names_in("__global__ void k(\n#if A\nint a\n#else\nint b\n#endif\n) {}", 1), "");
  EXPECT_EQ(names_in("// __global__ void k(int a) {}\n__global__ void k(PARAMETERS) {}", 1), "");
}

}  // namespace
}  // namespace preheat
