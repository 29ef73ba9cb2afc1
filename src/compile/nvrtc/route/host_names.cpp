#include "compile/nvrtc/route/host_names.hpp"

#include <dlfcn.h>
#include <gnu/lib-names.h>

#include <algorithm>
#include <array>
#include <string>

#include "util/environment.hpp"
#include "util/file.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// The headers of the C++ library and of the host compiler itself. They are listed because only that compiler knows
/// their directories. Those that preheat offers under NVRTC are left out.
constexpr std::string_view host_compiler_headers =
    " any barrier bitset ccomplex cctype cfenv charconv chrono ciso646 clocale codecvt compare condition_variable"
    " coroutine csetjmp csignal cstdalign cstdbool ctgmath cuchar cwchar cwctype deque exception execution expected"
    " filesystem flat_map flat_set format forward_list fstream future generator iomanip ios iostream istream latch list"
    " locale map mdspan memory_resource mutex ostream print queue random ranges regex scoped_allocator semaphore set"
    " shared_mutex source_location spanstream stack stacktrace stdexcept stdfloat stop_token streambuf string"
    " string_view strstream syncstream system_error thread typeindex typeinfo unordered_map unordered_set valarray"
    " vector version arm_neon.h arm_sve.h cpuid.h cxxabi.h iso646.h mm_malloc.h omp.h openacc.h quadmath.h stdalign.h"
    " stdatomic.h stdnoreturn.h unwind.h ";

/// Names from the C library that `dlsym` cannot be asked about, because they are macros or types, or are never called.
constexpr std::string_view c_library_names =
    " BUFSIZ CLOCKS_PER_SEC CLOCK_MONOTONIC FILE alloca errno stderr stdin stdout time_t timespec timeval ";

/// Members of `std` that sources written for nvcc often get indirectly, through other headers.
constexpr std::string_view host_std_names =
    " allocator bad_alloc cerr chrono cout endl exception exit fflush fprintf function getenv hash invalid_argument"
    " logic_error make_shared make_unique map mutex ostringstream out_of_range rand runtime_error shared_ptr snprintf"
    " string string_view stringstream terminate to_string unique_ptr unordered_map vector ";

bool is_listed(std::string_view list, std::string_view name) { return contains(list, " " + std::string(name) + " "); }

}  // namespace

bool is_host_header(std::string_view name) {
  if (is_listed(host_compiler_headers, name) || name.ends_with("intrin.h")) return true;
  if (std::ranges::any_of(std::array{"bits/", "experimental/", "ext/", "tr1/"},
                          [&](const char* folder) { return name.starts_with(folder); }))
    return true;
  const std::string folders =
      "/usr/include:/usr/local/include:/usr/include/x86_64-linux-gnu:/usr/include/aarch64-linux-gnu:" +
      environment_variable("CPATH") + ":" + environment_variable("CPLUS_INCLUDE_PATH");
  return !name.starts_with('/') &&
         std::ranges::any_of(split_paths(folders, ':'), [&](const fs::path& folder) { return is_file(folder / name); });
}

bool is_host_name(std::string_view name, bool called) {
  if (name.starts_with("cuda") || is_listed(c_library_names, name)) return true;
  static void* const libraries = ::dlopen(LIBM_SO, RTLD_LAZY);  // libm depends on libc, so both are searched.
  return called && ::dlsym(libraries, std::string(name).c_str()) != nullptr;
}

bool is_host_std_name(std::string_view name) { return !name.empty() && is_listed(host_std_names, name); }

bool is_host_runtime_function(std::string_view name) {
  return name.size() > 4 && name.starts_with("cuda") && name[4] >= 'A' && name[4] <= 'Z' &&
         name != "cudaGridDependencySynchronize" && name != "cudaTriggerProgrammaticLaunchCompletion";
}

}  // namespace preheat
