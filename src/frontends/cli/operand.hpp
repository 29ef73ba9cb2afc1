#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include <preheat/argument.hpp>

#include "cuda/driver/device_buffer.hpp"
#include "frontends/cli/npy.hpp"

namespace preheat::cli {

/// One of `run`'s arguments: a number, "FILE.npy", or "FILE.npy=SHAPE" for a new array of zeros.
class Operand {
 public:
  /// Touches no GPU. `place` names the parameter in errors.
  Operand(const std::string& text, const Parameter& parameter, const std::string& place);

  /// Puts an array on the device.
  void upload();
  [[nodiscard]] Argument argument() const;
  /// Where an array that the kernel may write is to be saved; empty for all else.
  [[nodiscard]] std::string destination(bool in_place) const;
  void save(const std::string& path);

 private:
  void parse_array(const std::string& text, const Parameter& parameter, const std::string& place);

  std::variant<std::int64_t, std::uint64_t, double, void*> value_;
  std::optional<NpyArray> array_;
  std::unique_ptr<DeviceBuffer> buffer_;
  std::string path_;
  bool is_new_ = false;
  bool writable_ = false;
};

/// Such as "128", "16,16" or "16x16". `what` names it in errors.
std::vector<std::uint64_t> parse_extents(std::string text, std::string_view what);

}  // namespace preheat::cli
