// Several threads of one program compile through the shim's service, which is called here as the shim calls it.
#include <array>
#include <latch>
#include <thread>

#include "frontends/shim/interception.hpp"
#include "frontends/shim/journal.hpp"
#include "frontends/shim/service.hpp"
#include "support/sandbox.hpp"

namespace preheat {
namespace {

class ShimThreads : public Sandbox {
 protected:
  /// Returns the PTX of a kernel that stores `value`, by way of the calls that any client of NVRTC makes.
  [[nodiscard]] std::string compile_through_service(const std::string& preamble, int value) const {
    const std::string source = storing(std::to_string(value), preamble).source;
    const std::string include = "-I" + (folder / "include").string();
    const std::array options{"-arch=compute_90", include.c_str()};

    shim::Handle handle = nullptr;
    std::size_t size = 0;
    EXPECT_EQ(preheat_shim_create(nvrtc, &handle, source.c_str(), "k.cu", 0, nullptr, nullptr), 0);
    EXPECT_EQ(preheat_shim_compile(nvrtc, handle, options.size(), options.data()), 0);
    EXPECT_EQ(preheat_shim_output_size(nvrtc, "nvrtcGetPTXSize", shim::Output::ptx, handle, &size), 0);
    std::string ptx(size, '\0');
    EXPECT_EQ(preheat_shim_copy_output(nvrtc, "nvrtcGetPTX", shim::Output::ptx, handle, ptx.data()), 0);
    EXPECT_EQ(preheat_shim_destroy(nvrtc, &handle), 0);
    return ptx;
  }

  /// This loads NVRTC before the threads start. TSan cannot see the loader's lock, and would take a later load for a
  /// race.
  shim::Nvrtc* nvrtc = preheat_shim_find_nvrtc(this, 13);
};

TEST_F(ShimThreads, EachGetsItsOwnCodeAndEveryCallIsInTheSummary) {
  constexpr int thread_count = 4;
  write("include/h.h", "struct FromHeader {};\n");
  const Variable cache_dir("PREHEAT_CACHE_DIR", folder / "cache");
  const shim::Interception interception;
  const Variable journals(shim::journals_variable, interception.variables().at(shim::journals_variable));

  std::latch start(thread_count);
  const auto act_as_client = [&](int thread) {
    start.arrive_and_wait();
    // A source with no header may be compiled in this process, and one with a header goes to a worker.
    EXPECT_THAT(compile_through_service("", 7100 + thread), HasSubstr(std::to_string(7100 + thread)));
    EXPECT_THAT(compile_through_service("#include <h.h>\n", 7200 + thread), HasSubstr(std::to_string(7200 + thread)));
    EXPECT_THAT(compile_through_service("", 7300), HasSubstr("7300"));
  };
  std::vector<std::jthread> threads;
  threads.reserve(thread_count);
  for (int thread = 0; thread < thread_count; ++thread) threads.emplace_back(act_as_client, thread);
  threads.clear();

  const shim::Summary summary = interception.summary();
  EXPECT_EQ(summary.calls.count, 3 * thread_count);
  EXPECT_EQ(summary.hits.count, thread_count - 1);
  EXPECT_THAT(summary.reasons, IsEmpty());
}

}  // namespace
}  // namespace preheat
