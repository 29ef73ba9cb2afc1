#include "compile/nvrtc/route/implicit_names.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include <fmt/core.h>

#include "compile/worker/device_headers.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// If several headers declare a name, the earliest in this list wins. It is the name's usual home, or cheaper to
/// compile.
constexpr auto preferred_headers = std::to_array<std::string_view>(
    {"std/sys/types.h", "std/cmath", "std/cstdlib", "std/cstdio", "std/cstring", "std/cstddef", "std/climits",
     "std/cfloat", "std/cstdint", "std/type_traits", "std/utility", "std/algorithm", "std/limits", "std/tuple"});

const DeviceHeader* find_device_header(std::string_view path) {
  const auto headers = device_headers();
  const auto found = std::ranges::find(headers, path, &DeviceHeader::path);
  return found == headers.end() ? nullptr : &*found;
}

/// Returns whether a header belongs to the C library, as <math.h> and <cmath> do. Only those declare global names.
bool is_c_header(std::string_view path) {
  return path.ends_with(".h") ||
         (path.starts_with("std/c") && find_device_header(fmt::format("std/{}.h", path.substr(5))) != nullptr);
}

/// Returns the name that a line of an embedded header introduces by #define, typedef or using, or an empty string.
std::string_view declared_by(std::string_view line) {
  if (line.starts_with("#define ")) return leading_identifier(line.substr(8));
  if (line.starts_with("using ") && contains(line, " = ")) return leading_identifier(line.substr(6));
  if (!line.starts_with("using ::") && !line.starts_with("typedef ")) return {};
  line = line.substr(0, line.find(';'));
  return line.substr(line.find_last_of(": *") + 1);
}

/// Returns whether `test` holds for the header's text, or for that of a private header that it includes directly.
template <class Test>
bool any_text_of(const DeviceHeader& header, const Test& test) {
  return test(header.text) || std::ranges::any_of(device_headers(), [&](const DeviceHeader& part) {
           return part.path.starts_with("std/__preheat/") &&
                  contains(header.text, fmt::format("#include <{}>", part.path.substr(4))) && test(part.text);
         });
}

/// Returns the path of the first public standard header that passes `test`, trying `preferred_headers` first.
template <class Test>
std::string first_header_where(const Test& test) {
  std::vector<const DeviceHeader*> candidates(preferred_headers.size());
  std::ranges::transform(preferred_headers, candidates.begin(), find_device_header);
  for (const DeviceHeader& header : device_headers()) {
    if (header.path.starts_with("std/") && !header.path.starts_with("std/__preheat/")) candidates.push_back(&header);
  }
  const auto found =
      std::ranges::find_if(candidates, [&](const DeviceHeader* header) { return header != nullptr && test(*header); });
  return found == candidates.end() ? "" : std::string((*found)->path);
}

bool declares(const DeviceHeader& header, std::string_view name) {
  return any_text_of(header, [&](std::string_view text) {
    return contains(text, name) && std::ranges::count(split(text, '\n'), name, declared_by) != 0;
  });
}

bool is_device_runtime_name(std::string_view name, const Installation& cuda) {
  if (name.starts_with("CUtensorMap")) return true;
  return name.starts_with("cuda") &&
         std::ranges::any_of(
             std::array{"cuda_device_runtime_api.h", "driver_types.h", "texture_types.h", "surface_types.h"},
             [&](const char* file) { return has_identifier(read_file_or_empty(cuda.runtime_headers / file), name); });
}

}  // namespace

std::string header_for_global_name(std::string_view name, const Installation& cuda) {
  if (is_device_runtime_name(name, cuda)) return std::string(device_runtime_header);
  return first_header_where(
      [&](const DeviceHeader& header) { return is_c_header(header.path) && declares(header, name); });
}

std::string header_for_std_name(std::string_view name) {
  const std::string exporter = first_header_where([&](const DeviceHeader& header) { return declares(header, name); });
  // `declared_by` cannot see what a header defines itself, such as std::numeric_limits, so any mention then counts.
  return !exporter.empty() ? exporter : first_header_where([&](const DeviceHeader& header) {
    return any_text_of(header, [&](std::string_view text) { return has_identifier(text, name); });
  });
}

}  // namespace preheat
