// What the library and the worker program say to each other.
//
//   library                     parent worker
//           <- its version
//           Setup ->            loads NVRTC or nvJitLink
//           <- WorkerInfo
//           a channel ->        forks a worker that serves that channel:
//                                 Task ->
//                                 <- an empty message: it has begun
//                                 <- Reply   (only if it has made a PCH and goes on; see `Creation::continues`)
//                                 <- Reply   (from the parent, if the worker died)
//
// Closing a worker's channel kills it. Closing the parent's ends them all.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <preheat/request.hpp>

#include "cache/keys/header_set.hpp"
#include "cuda/binary/formats.hpp"
#include "util/serial.hpp"

namespace preheat {

/// The release, and a digest of this protocol and of the device headers.
std::string_view worker_version();

// A folder that exists only inside workers, and holds include/preheat/device.
constexpr std::string_view virtual_root = "/__preheat__/";
/// A source that is to make a PCH includes this where its preamble ends. NVRTC has written the PCH by then.
constexpr std::string_view checkpoint_header = "/__preheat__/checkpoint.h";

/// What a parent worker and its workers are for.
enum class Role : std::uint8_t { compiler, linker, tools };

struct Setup {
  Role role = Role::compiler;
  std::string library;  ///< NVRTC or nvJitLink.
  std::string builtins_dir;
  std::uint64_t heap_size = 0;  ///< 0 for no PCH.
  bool pin_heap = false;        ///< Put the heap at the one address that lets a PCH outlive its process.
  std::string private_dir;      ///< To remove at the end.
  std::uint64_t memory_limit = 0;
};

struct WorkerInfo {
  std::string error;  ///< Why NVRTC cannot be used; if so, nothing else is set.
  int cuda_version = 0;
  std::vector<int> capabilities;  ///< Those that it compiles for.
  bool has_pch = false;
  bool has_heap = false;  ///< False if there was no room for it, or not at the pinned address.
};

struct PchFile {
  std::string path;
  std::uint64_t size = 0;
  std::uint64_t head = 0;  ///< Where in it the image of the heap starts; 0 if that is not in one piece.
  std::uint64_t heap_bytes = 0;
  std::uint64_t head_checksum = 0;
  std::uint64_t checksum = 0;  ///< Of the image.
};

enum class PchAction : std::uint8_t { none, create, use };

struct LinkInput {
  std::string name;
  Format format = Format::cubin;
  std::string bytes;
};

/// One call of the compiler, the linker or a tool.
struct Task {
  std::string source;
  std::string name;
  std::string directory;
  std::map<std::string, std::string> headers;
  std::vector<std::string> flags;
  std::vector<std::string> expressions;
  std::uint32_t seed = 1;
  Emit emit = Emit::cubin;
  bool verbatim = false;          ///< See compile/nvrtc/call/verbatim.hpp.
  std::vector<std::string> kept;  ///< Variables that stay though nothing uses them; see cuda/binary/dead_variables.hpp.
  std::vector<LinkInput> inputs;
  std::vector<std::string> command;
  std::vector<std::string> environment;  ///< Of the command.

  PchAction pch_action = PchAction::none;
  PchFile pch;  ///< Just the path, for a creation.
  // For a creation:
  std::vector<std::string> watched;  ///< Macros left out, which the headers' text is searched for.
  bool stop_at_watched = false;      ///< Give up at the first header that names one.
  bool scan_includes = false;        ///< Search the headers that are sure to be read first, before any compile.

  bool counted = true;  ///< Whether it adds to `Counters::compiles`. The worker is not told.
};

template <>
std::string serialise(const Task& task);
template <>
std::optional<Task> deserialise(std::string_view bytes);

/// How the making of a PCH went.
struct Creation {
  bool compiled = true;  ///< False if `Task::scan_includes` found a macro, so that NVRTC was not called.
  bool written = false;
  /// This reply tells of the preamble alone. The compile goes on with the rest of the source, and a second one follows.
  bool continues = false;
  /// The compile was cut short or needs repeating, so the rest of the reply is not the source's result.
  bool incomplete = false;
  bool reached_checkpoint = false;
  bool write_failed = false;
  std::uint64_t heap_wanted = 0;  ///< Not 0 if the heap was too small.
  PchFile file;
  std::vector<std::string> watched_found;
  bool uses_source_name = false;  ///< A header names __BASE_FILE__.
  bool includes_source = false;   ///< A header includes the source itself.
  bool holds_module_id = false;   ///< Symbols that depend on the whole source were mangled in the preamble.
  std::string names;              ///< A `NameTable`; with no PCH, only if macros were left out.
  HeaderSet headers;              ///< What was read and missed on the way to the checkpoint.
};

enum class Outcome : std::uint8_t {
  compiled,
  rejected,  ///< An error in the source or the options.
  failed,    ///< Any other status of NVRTC.
  pch_damaged,
  crashed,
  out_of_memory,
};

struct Reply {
  Outcome outcome = Outcome::failed;
  std::string cause;  ///< For all but `compiled` and `rejected`.
  std::string log;
  std::string code;
  std::vector<std::string> symbols;  ///< One for each expression.
  HeaderSet headers;                 ///< When a PCH is used, only those outside it.
  Creation creation;
  int status = 0;                          ///< NVRTC's or nvJitLink's.
  std::map<Emit, std::string> other_code;  ///< Of a verbatim task.
  bool watched_files = false;              ///< NVRTC looked at files by the calls that the worker sees.
  bool wrote_files = false;                ///< Other than a PCH.
  std::string refused_input;
  std::string lto_ptx;
  bool retiring = false;  ///< This worker takes no more tasks.
};

struct DeviceInfo {
  std::string name;
  int capability = 0;
};

/// The answer of the worker program in its other role: loading the driver, so that the caller need not.
struct DeviceReport {
  std::string error;
  int driver_version = 0;
  std::vector<DeviceInfo> devices;
};

/// Likewise for nvJitLink.
struct LinkerReport {
  std::string error;
  int cuda_version = 0;
};

}  // namespace preheat
