// libFuzzer's entry points. PREHEAT_FUZZ_TARGET names the target, and PREHEAT_FUZZ_SEED a file to write its seed to.
// With no target, it lists them.
#include <cstdio>
#include <cstdlib>

#include <preheat/error.hpp>

#include "fuzz/targets.hpp"
#include "util/environment.hpp"
#include "util/file.hpp"

namespace {

const preheat::FuzzTarget* target = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const auto& targets = preheat::fuzz_targets();
  const auto found = targets.find(preheat::environment_variable("PREHEAT_FUZZ_TARGET"));
  if (found == targets.end()) {
    for (const auto& named : targets) std::puts(named.first.c_str());
    std::exit(0);
  }
  target = &found->second;
  preheat::write_output(preheat::environment_variable("PREHEAT_FUZZ_SEED"), target->seed);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    target->parse({data, size});
  } catch (const preheat::Error&) {  // NOLINT(bugprone-empty-catch): a clear refusal is what is wanted
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming)
