#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace preheat {

/// What a search gives that finds nothing.
constexpr std::size_t nowhere = std::string_view::npos;

std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(std::span<const std::string> parts, std::string_view separator);

std::string lower_case(std::string_view text);
/// How many lower-case hexadecimal digits `text` starts with.
std::size_t hex_digits(std::string_view text);

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// The whole of `text` as a decimal number.
std::optional<std::uint64_t> parse_unsigned(std::string_view text);
/// Such as "168 MiB".
std::string format_bytes(std::uint64_t bytes);

}  // namespace preheat
