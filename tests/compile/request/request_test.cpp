#include "compile/request/request.hpp"

#include "support/sandbox.hpp"

namespace preheat {
namespace {

TEST(Request, FlagsWithATypedOptionMoveThere) {
  const Options options = normalise({.options = {.flags = {"-DA=1", "-D", "B", "--define-macro=C=x=y", "-Ia",
                                                           "--include-path=b", "--std=c++20", "-arch=sm_80", "-G"}}})
                              .options;
  EXPECT_EQ(options.defines, (std::map<std::string, std::string>{{"A", "1"}, {"B", "1"}, {"C", "x=y"}}));
  EXPECT_THAT(options.include_dirs, ElementsAre("a", "b"));
  EXPECT_EQ(options.std, 20);
  EXPECT_EQ(options.arch, "sm_80");
  EXPECT_THAT(options.flags, ElementsAre("-G"));
}

TEST(Request, BadInputNamesItsCause) {
  const std::vector<std::pair<Request, const char*>> cases{
      {{.source = std::string((64 << 20) + 1, ' ')}, "limit of 64 MiB"},
      {{.name = ""}, "name is empty"},
      {{.headers = {{"h.h", std::string("ab\0c", 4)}}}, "h.h is not text"},
      {{.kernels = {" "}}, "name is empty"},
      {{.kernels = {"a\nb"}}, "line break"},
      {{.kernels = std::vector<std::string>(10'001, "k")}, "the limit is 10000"},
      {{.options = {.defines = {{"1X", "1"}}}}, "'1X' is not a macro's name"},
      {{.options = {.defines = {{"X", "1\n2"}}}}, "line break"},
      {{.options = {.std = 3}}, "not a C++ standard"},
      {{.options = {.max_registers = 0}}, "max_registers"},
      {{.options = {.arch = "sm_90", .flags = {"-arch=sm_80"}}}, "a flag asks for sm_80"},
      {{.options = {.flags = {"-I"}}}, "needs a value"},
      {{.options = {.flags = {"-arch=sm_90", "-arch="}}}, "needs a value"},
      {{.directory = "/no/such/place"}, "/no/such/place"},
      {{.timeout = Seconds(0)}, "time-out"},
  };
  for (const auto& item : cases) {
    const Error error = error_of([&] { normalise(item.first); });
    EXPECT_EQ(error.kind(), ErrorKind::invalid_argument);
    EXPECT_THAT(error.message(), HasSubstr(item.second));
  }
}

TEST(Request, OfADefineAndAnUndefineTheLaterWins) {
  EXPECT_THAT(normalise({.options = {.flags = {"-UF", "-DF"}}}).options.flags, IsEmpty());
  EXPECT_THAT(normalise({.options = {.flags = {"-DF", "-U", "F"}}}).options.flags, ElementsAre("-UF"));
}

}  // namespace
}  // namespace preheat
