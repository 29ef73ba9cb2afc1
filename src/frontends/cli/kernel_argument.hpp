// The kernel's arguments as `preheat run` takes them on the command line.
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
class KernelArgument {
 public:
  /// Parses `text` for `parameter`, and loads its file if it has one. This needs no GPU. `place` names the parameter
  /// in errors.
  KernelArgument(const std::string& text, const Parameter& parameter, const std::string& place);

  /// Copies the array to the device. It does nothing for a number.
  void upload();
  [[nodiscard]] Argument argument() const;
  /// Returns the path to save the array at. It is empty for a number, and for an array that the kernel only reads.
  [[nodiscard]] std::string destination(bool in_place) const;
  /// Copies the array back from the device, and writes it as a .npy file.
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

/// Parses a list of sizes such as "128", "16,16" or "16x16". `what` names it in errors.
std::vector<std::uint64_t> parse_extents(std::string text, std::string_view what);

}  // namespace preheat::cli
