find_package(GTest REQUIRED)
include(GoogleTest)

# The tests spend their time in the library and its workers, so their own code is built the quickest way.
if(NOT PREHEAT_SANITIZE MATCHES "fuzzer")
  add_compile_options(-O0)
endif()
include_directories("${CMAKE_CURRENT_SOURCE_DIR}")
add_compile_definitions(PREHEAT_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")

add_library(fuzz_main OBJECT fuzz/main.cpp)  # Only the fuzzer links it. Other builds compile it, so that it is linted.
target_link_libraries(fuzz_main PUBLIC preheat preheat_internal)
if(PREHEAT_SANITIZE MATCHES "fuzzer")
  add_executable(preheat-fuzz fuzz/targets.cpp)
  target_link_libraries(preheat-fuzz PRIVATE fuzz_main -fsanitize=fuzzer)
  return()
endif()

function(add_test_program name)
  add_executable(${name} support/sandbox.cpp ${ARGN})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(${name} PRIVATE preheat preheat_internal GTest::gmock_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 180)
endfunction()

if(PREHEAT_SANITIZE STREQUAL "thread")
  # TSan gets only the tests that use threads. A file that is named so joins them by itself.
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *concurrency_test.cpp)
  add_test_program(preheat-tests ${sources} cache/single_flight_test.cpp cache/remote_test.cpp
                   compile/link/link_test.cpp compile/worker/pool_test.cpp)
else()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
  list(FILTER sources EXCLUDE REGEX "/gpu/[^/]*$")
  add_test_program(preheat-tests ${sources} fuzz/targets.cpp)
  target_link_libraries(preheat-tests PRIVATE preheat_commands)
endif()
target_link_libraries(preheat-tests PRIVATE preheat_service_code)

# A build with sanitizers lies inside the plain build, and borrows that one's driver as it does its worker.
set(driver "${CMAKE_CURRENT_BINARY_DIR}/librecording_driver.so")
target_compile_definitions(preheat-tests PRIVATE PREHEAT_RECORDING_DRIVER="${driver}")
if(PREHEAT_SANITIZE)
  preheat_link("${driver}" "${PROJECT_BINARY_DIR}/../tests/librecording_driver.so")
  return()
endif()
add_dependencies(preheat-tests preheat-worker recording_driver)

file(GLOB sources CONFIGURE_DEPENDS gpu/*_test.cpp)
add_test_program(preheat-gpu-tests ${sources})
target_link_libraries(preheat-gpu-tests PRIVATE cuda_runtime)
add_dependencies(preheat-gpu-tests preheat-worker)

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
