#include "frontends/cli/npy.hpp"

#include <algorithm>

#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat::cli {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::uint64_t largest_array = std::uint64_t{64} << 30;

std::uint64_t size_in_bytes(const NpyArray& array, const std::string& what) {
  std::uint64_t size = array.item_size;
  for (const std::uint64_t extent : array.shape) {
    if (__builtin_mul_overflow(size, extent, &size) || size > largest_array) {
      reject("{} is larger than the limit of {}", what, format_bytes(largest_array));
    }
  }
  return size;
}

/// Returns the rest of the header after `'key':`.
std::string_view value_of(std::string_view header, std::string_view key, const std::string& what) {
  const std::size_t at = header.find(fmt::format("'{}':", key));
  if (at == std::string_view::npos) reject("{} is damaged: its header has no '{}'", what, key);
  return trim(header.substr(at + key.size() + 3));
}

void read_dtype(NpyArray& array, std::string_view value, const std::string& what) {
  const std::string_view descr = value.starts_with('\'') ? value.substr(1, value.find('\'', 1) - 1) : "";
  const std::uint64_t size = descr.size() > 2 ? parse_unsigned(descr.substr(2)).value_or(0) : 0;
  if (size == 0 || size > 1 << 20 || !contains("biufcV", descr.substr(1, 1))) {
    reject("{} holds {}; expected plain numbers", what,
           descr.empty() ? "records" : "the dtype '" + std::string(descr) + "'");
  }
  if (descr[0] == '>') reject("{} is big-endian; save it after a.astype(a.dtype.newbyteorder('<'))", what);
  array.kind = descr[1];
  array.item_size = static_cast<std::uint32_t>(size);
}

void read_shape(NpyArray& array, std::string_view value, const std::string& what) {
  if (!value.starts_with('(')) reject("{} is damaged: its shape is no tuple", what);
  for (const std::string_view item : split(value.substr(1, value.find(')') - 1), ',')) {
    if (trim(item).empty()) continue;
    const auto extent = parse_unsigned(trim(item));
    if (!extent) reject("{} is damaged: its shape holds '{}'", what, item);
    array.shape.push_back(*extent);
  }
}

}  // namespace

NpyArray NpyArray::make(char kind, std::uint32_t item_size, std::vector<std::uint64_t> shape) {
  NpyArray array{kind, item_size, std::move(shape), {}};
  array.data.resize(size_in_bytes(array, "a new array"));
  return array;
}

NpyArray NpyArray::parse(std::string bytes, const std::string& what) {
  if (!bytes.starts_with(magic) || bytes.size() < 12) reject("{} is not a .npy file", what);
  const std::size_t length_bytes = bytes[6] == 1 ? 2 : 4;
  std::size_t length = 0;
  for (std::size_t i = length_bytes; i > 0; --i) length = (length << 8) | static_cast<std::uint8_t>(bytes[7 + i]);
  const std::string_view header = std::string_view(bytes).substr(8 + length_bytes, length);
  if (header.size() != length) reject("{} is cut short in its header", what);

  NpyArray array;
  read_dtype(array, value_of(header, "descr", what), what);
  read_shape(array, value_of(header, "shape", what), what);
  const bool order_matters = std::ranges::count_if(array.shape, [](std::uint64_t extent) { return extent > 1; }) > 1;
  if (order_matters && value_of(header, "fortran_order", what).starts_with("True")) {
    reject("{} is in Fortran order; save it after numpy.ascontiguousarray", what);
  }
  array.data = std::move(bytes.erase(0, 8 + length_bytes + length));
  if (const std::uint64_t size = size_in_bytes(array, what); size != array.data.size()) {
    reject("{} holds {} bytes of data, and its header promises {}", what, array.data.size(), size);
  }
  return array;
}

NpyArray NpyArray::load(const fs::path& path) { return parse(read_file(path, largest_array), path); }

std::string NpyArray::serialise() const {
  std::string extents;
  for (const std::uint64_t extent : shape) extents += fmt::format("{},", extent);
  std::string header = fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                   item_size == 1 || kind == 'V' ? '|' : '<', kind, item_size, extents);
  // The format pads the header so that the data starts at a multiple of 64. Ten bytes come before the header.
  header.append(63 - ((header.size() + 10) % 64), ' ').append("\n");
  return std::string(magic).append(
             {1, 0, static_cast<char>(header.size() & 255), static_cast<char>(header.size() >> 8)}) +
         header + data;
}

std::string NpyArray::dtype() const {
  switch (kind) {
    case 'b':
      return "bool";
    case 'i':
      return fmt::format("int{}", 8 * item_size);
    case 'u':
      return fmt::format("uint{}", 8 * item_size);
    case 'f':
      return fmt::format("float{}", 8 * item_size);
    case 'c':
      return fmt::format("complex{}", 8 * item_size);
    default:
      return fmt::format("{}-byte items", item_size);
  }
}

}  // namespace preheat::cli
