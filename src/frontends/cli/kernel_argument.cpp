#include "frontends/cli/kernel_argument.hpp"

#include <algorithm>
#include <charconv>

#include "cuda/types/dtypes.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat::cli {
namespace {

template <class T>
std::optional<T> parse_as(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

/// NumPy's type for the elements that a parameter points to. A vector type counts as its scalar: float4 as float32.
struct NumpyType {
  explicit NumpyType(const Parameter& parameter)
      : kind(numpy_kind_of(pointee_dtype(parameter))),
        size(kind == 'V' ? parameter.pointee_size : size_of(pointee_dtype(parameter))) {}

  char kind;
  std::uint32_t size;
};

/// Returns whether the pointer `parameter` may point at the elements of `array`. A `void*` takes any.
bool matches_parameter(const NpyArray& array, const Parameter& parameter) {
  const NumpyType wanted(parameter);
  if (parameter.pointee_size == 0) return true;
  if (array.data.size() % parameter.pointee_size != 0) return false;
  if (array.kind == 'c' && wanted.kind == 'f')
    return array.item_size == parameter.pointee_size && array.item_size == 2 * wanted.size;
  if (wanted.kind != 'V') return array.kind == wanted.kind && array.item_size == wanted.size;
  // Floats that NumPy has no type for come as raw bytes or as integers. Any data may be a user's struct.
  return !element_name(parameter.type).starts_with("__nv_") ||
         (array.kind != 'f' && wanted.size % array.item_size == 0 && array.item_size <= 2);
}

}  // namespace

std::vector<std::uint64_t> parse_extents(std::string text, std::string_view what) {
  const std::string original = text;
  std::ranges::replace(text, 'x', ',');
  std::vector<std::uint64_t> extents;
  for (const std::string_view item : split(text, ',')) {
    const auto extent = parse_unsigned(trim(item));
    if (!extent || *extent >> 62 != 0)
      reject("{} is '{}'; expected whole numbers, such as 128 or 16,16", what, original);
    extents.push_back(*extent);
  }
  return extents;
}

KernelArgument::KernelArgument(const std::string& text, const Parameter& parameter, const std::string& place) {
  const std::string_view number = text.starts_with('+') ? std::string_view(text).substr(1) : text;
  if (parameter.kind == TypeKind::pointer) {
    value_ = nullptr;
    if (text != "null") parse_array(text, parameter, place);
  } else if (text == "true" || text == "false") {
    value_ = std::int64_t{text == "true" ? 1 : 0};
  } else if (const auto whole = parse_as<std::int64_t>(number)) {
    value_ = *whole;
  } else if (const auto large = parse_as<std::uint64_t>(number)) {
    value_ = *large;
  } else if (const auto real = parse_as<double>(number)) {
    value_ = *real;
  } else {
    reject("{} must be {}, and '{}' is not a number", place, parameter.type, text);
  }
}

void KernelArgument::parse_array(const std::string& text, const Parameter& parameter, const std::string& place) {
  if (parse_as<double>(text)) reject("{} must be {}: give a .npy file, not the number {}", place, parameter.type, text);
  const std::size_t shape = text.rfind(".npy=");
  is_new_ = shape != std::string::npos && !is_file(text);
  writable_ = !parameter.pointee_const;
  path_ = is_new_ ? text.substr(0, shape + 4) : text;
  if (is_new_) {
    const NumpyType dtype(parameter);
    array_ = NpyArray::make(dtype.size == 0 ? 'u' : dtype.kind, std::max(dtype.size, 1U),
                            parse_extents(text.substr(shape + 5), "the shape of " + path_));
  } else {
    array_ = NpyArray::load(path_);
  }
  if (!matches_parameter(*array_, parameter)) {
    reject("{} must be {}, and {} holds {} of {}", place, parameter.type, path_,
           array_->data.size() / array_->item_size, array_->dtype());
  }
}

void KernelArgument::upload() {
  if (!array_) return;
  buffer_ = std::make_unique<DeviceBuffer>(std::as_bytes(std::span(array_->data)));
  value_ = reinterpret_cast<void*>(buffer_->address());  // NOLINT(performance-no-int-to-ptr)
}

Argument KernelArgument::argument() const {
  return std::visit([](const auto& value) { return Argument::of(value); }, value_);
}

std::string KernelArgument::destination(bool in_place) const {
  if (!writable_) return {};
  return in_place || is_new_ ? path_ : fs::path(path_).replace_extension(".out.npy").native();
}

void KernelArgument::save(const std::string& path) {
  if (!array_) return;
  buffer_->copy_to(std::as_writable_bytes(std::span(array_->data)));
  write_output(path, array_->serialise());
}

}  // namespace preheat::cli
