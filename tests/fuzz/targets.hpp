// Each parser of untrusted bytes, as a function that may throw `Error` and must do nothing worse. libFuzzer drives them
// (`make fuzz`), and so do the seeded tests in tests/cache/formats_test.cpp.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace preheat {

struct FuzzTarget {
  std::function<void(std::string_view)> parse;
  std::string seed;  ///< A valid input.
};

const std::map<std::string, FuzzTarget>& fuzz_targets();

}  // namespace preheat
