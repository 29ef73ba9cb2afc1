file(GLOB_RECURSE device_headers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/include/preheat/device/*")
add_custom_command(
  OUTPUT device_headers.cpp worker_version.cpp
  COMMAND ${CMAKE_COMMAND} "-DROOT=${PROJECT_SOURCE_DIR}" "-DVERSION=${PROJECT_VERSION}"
          "-DOUTPUT_DIR=${CMAKE_CURRENT_BINARY_DIR}" -P "${PROJECT_SOURCE_DIR}/cmake/embed.cmake"
  DEPENDS ${device_headers} compile/worker/protocol.hpp compile/worker/protocol_fields.hpp
          "${PROJECT_SOURCE_DIR}/cmake/embed.cmake"
  COMMENT "Embedding the device headers"
  VERBATIM)

# What the library's own code, its programs and its tests see beyond the public headers.
add_library(preheat_internal INTERFACE)
target_include_directories(preheat_internal INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(preheat_internal INTERFACE nlohmann_json::nlohmann_json preheat_cuda_headers)
# A wheel goes to machines that have another release of fmt, or none.
target_link_libraries(preheat_internal INTERFACE "$<IF:$<BOOL:${SKBUILD}>,fmt::fmt-header-only,fmt::fmt>")

# Our own programs link this static library. Hiding its inline functions keeps them out of the shared library's exports.
add_library(preheat STATIC worker_version.cpp device_headers.cpp)
set_target_properties(preheat PROPERTIES OUTPUT_NAME preheat_static VISIBILITY_INLINES_HIDDEN ON)

# Most of the time to compile a source goes to the standard headers and templates that all sources share. So each of
# these folders, with its subfolders, is compiled as one unit. A later folder takes its sources out of an earlier one.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set_target_properties(preheat PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endif()
foreach(folder util cuda cache compile compile/nvcc compile/nvrtc kernels kernels/fusion kernels/fusion/gradient)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/src/compile/(worker/program|nvcc/preload)/")
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${folder})
  target_sources(preheat PRIVATE ${sources})
endforeach()
file(GLOB sources CONFIGURE_DEPENDS frontends/shim/*.cpp frontends/nvcc/*.cpp)
target_sources(preheat PRIVATE ${sources})
target_compile_features(preheat PUBLIC cxx_std_20)
target_include_directories(preheat PUBLIC "${PROJECT_SOURCE_DIR}/include")
target_include_directories(preheat SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}" ${CURL_INCLUDE_DIRS})
target_link_libraries(preheat PRIVATE preheat_internal OpenSSL::Crypto SQLite::SQLite3 "${ZSTD_LIBRARY}" preheat_redis_client
                      Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB sources CONFIGURE_DEPENDS frontends/cli/*.cpp)
add_library(preheat_commands STATIC ${sources})
target_link_libraries(preheat_commands PUBLIC preheat preheat_internal)
set_target_properties(preheat_commands PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# The code of the shim's service library. The unit tests link it too, so that it runs under the sanitizers.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS frontends/shim/service/*.cpp)
add_library(preheat_service_code OBJECT ${sources})
target_link_libraries(preheat_service_code PRIVATE preheat preheat_internal)
set_target_properties(preheat_service_code PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# The worker stands in for parts of libc, as sanitizers do. A build with them tests the library with a plain worker.
if(PREHEAT_SANITIZE)
  preheat_link("${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/preheat-worker" "${PROJECT_BINARY_DIR}/../bin/preheat-worker")
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS compile/worker/program/*.cpp)
add_executable(preheat-worker ${sources})
set_target_properties(preheat-worker PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# These define functions of libc, and code for newer processors.
set_source_files_properties(compile/worker/program/libc_wrappers.cpp compile/worker/program/checksum_avx2.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(compile/worker/program/checksum_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
endif()
target_include_directories(preheat-worker SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")
target_link_libraries(preheat-worker PRIVATE preheat preheat_internal)
target_link_options(preheat-worker PRIVATE LINKER:--as-needed
                    "LINKER:--dynamic-list=${CMAKE_CURRENT_SOURCE_DIR}/compile/worker/program/libc_wrappers.exports")

# Preloaded into the programs that nvcc runs, so it brings no library with it but the C library.
file(GLOB sources CONFIGURE_DEPENDS compile/nvcc/preload/*.cpp)
add_library(preheat-step SHARED ${sources})
set_target_properties(preheat-step PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/preheat")
target_include_directories(preheat-step PRIVATE .)
target_compile_options(preheat-step PRIVATE -O2 -fno-exceptions -fno-threadsafe-statics -fvisibility=hidden
                       -U_GLIBCXX_ASSERTIONS -U_FORTIFY_SOURCE)
target_link_libraries(preheat-step PRIVATE ${CMAKE_DL_LIBS})
target_link_options(preheat-step PRIVATE LINKER:--as-needed)

add_executable(preheat-nvcc frontends/nvcc/program/main.cpp)
target_link_libraries(preheat-nvcc PRIVATE preheat preheat_internal)
target_link_options(preheat-nvcc PRIVATE LINKER:--as-needed)
add_dependencies(preheat-nvcc preheat-step)
add_dependencies(preheat-worker preheat-nvcc)  # Whatever needs the worker's nvcc back end needs this too.

file(GLOB sources CONFIGURE_DEPENDS frontends/cli/program/*.cpp)
add_executable(preheat-cli ${sources})
set_target_properties(preheat-cli PROPERTIES OUTPUT_NAME preheat UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(preheat-cli PRIVATE PREHEAT_VERSION="${PROJECT_VERSION}")
target_link_libraries(preheat-cli PRIVATE preheat_commands CLI11::CLI11)
add_dependencies(preheat-cli preheat-worker)
if(NOT PROJECT_IS_TOP_LEVEL AND NOT PREHEAT_INSTALL)
  set_target_properties(preheat_commands preheat-cli PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
add_executable(preheat::cli ALIAS preheat-cli)

# What users link. Being shared, it hides the libraries that it uses, and finds the worker from its own place.
add_library(preheat_shared SHARED $<TARGET_OBJECTS:preheat>)
add_library(preheat::preheat ALIAS preheat_shared)
set_target_properties(preheat_shared PROPERTIES OUTPUT_NAME preheat LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                      LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/library.exports")
target_compile_features(preheat_shared PUBLIC cxx_std_20)
target_include_directories(preheat_shared INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_link_libraries(preheat_shared PRIVATE preheat)
target_link_options(preheat_shared PRIVATE LINKER:-Bsymbolic-functions
                    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/library.exports")
add_dependencies(preheat_shared preheat-worker)

add_subdirectory(frontends/shim)
add_dependencies(preheat-cli preheat_shim)

if(PREHEAT_PYTHON)
  add_subdirectory(frontends/python)
endif()
