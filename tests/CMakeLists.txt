find_package(GTest REQUIRED)
include(GoogleTest)

add_library(fuzz_targets STATIC fuzz/targets.cpp)
target_include_directories(fuzz_targets PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_definitions(fuzz_targets PRIVATE PREHEAT_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_link_libraries(fuzz_targets PUBLIC preheat preheat_internal)
add_library(fuzz_main OBJECT fuzz/main.cpp)
target_link_libraries(fuzz_main PUBLIC fuzz_targets)
if(PREHEAT_SANITIZE MATCHES "fuzzer")
  add_executable(preheat-fuzz)
  target_link_libraries(preheat-fuzz PRIVATE fuzz_main -fsanitize=fuzzer)
  return()
endif()

add_library(test_support STATIC support/sandbox.cpp)
target_include_directories(test_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC preheat preheat_internal GTest::gmock_main)

# With TSan, only what has threads.
if(PREHEAT_SANITIZE STREQUAL "thread")
  set(sources cache/single_flight_test.cpp cache/remote_test.cpp compile/engine/concurrency_test.cpp
              compile/link/link_test.cpp compile/worker/pool_test.cpp)
else()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
  list(FILTER sources EXCLUDE REGEX "/gpu/[^/]*$")
  set(libraries preheat_commands fuzz_targets)
endif()
add_executable(preheat-tests ${sources})
target_link_libraries(preheat-tests PRIVATE test_support ${libraries})
gtest_discover_tests(preheat-tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 180)

if(PREHEAT_SANITIZE)
  # Not in the release build, whose compile commands clang-tidy reads.
  target_precompile_headers(preheat-tests PRIVATE support/sandbox.hpp)
  target_precompile_headers(preheat PRIVATE <algorithm> <filesystem> <functional> <map> <mutex> <set> <fmt/core.h>)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS gpu/*_test.cpp)
add_executable(preheat-gpu-tests ${sources})
target_link_libraries(preheat-gpu-tests PRIVATE test_support cuda_runtime)
gtest_discover_tests(preheat-gpu-tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 180)
add_dependencies(preheat-tests preheat-worker)
add_dependencies(preheat-gpu-tests preheat-worker)
target_compile_options(preheat-tests PRIVATE -O0)  # They build twice as fast so.
target_compile_options(preheat-gpu-tests PRIVATE -O0)

set_target_properties(preheat-tests preheat-gpu-tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)

# A driver for CUDA 12.4 with one H100, one that records launches, and a library that takes the PCH heap's address.
add_library(driver_stubs OBJECT support/driver_stubs.cpp)
target_link_libraries(driver_stubs PRIVATE preheat_internal)
add_library(old_driver MODULE support/old_driver.cpp)
set_target_properties(old_driver PROPERTIES PREFIX "" OUTPUT_NAME libcuda SUFFIX .so.1)
target_link_libraries(old_driver PRIVATE driver_stubs)
add_library(recording_driver MODULE support/recording_driver.cpp)
target_link_libraries(recording_driver PRIVATE driver_stubs)
target_link_options(recording_driver PRIVATE LINKER:-soname,libcuda.so.1)
add_library(squatter MODULE support/squatter.cpp)

add_library(network_disk MODULE support/network_disk.cpp)
