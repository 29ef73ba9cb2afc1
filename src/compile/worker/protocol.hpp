// The messages between the library and the preheat-worker program.
//
// NVRTC holds a process-wide lock, can crash or loop, and does not report which headers it read, so it runs in worker
// processes. Forking those from the caller would be unsafe, since the caller may have threads and a CUDA context, and
// starting each from scratch would load NVRTC every time. So the library spawns one single-threaded parent worker,
// which loads NVRTC once and forks a worker for each channel (one end of a socket pair) that it is sent. Links and
// external tools such as nvcc run in the same way, under parent workers of their own.
//
//   library                     parent worker
//           <- its version
//           Setup ->            loads NVRTC or nvJitLink
//           <- WorkerInfo
//           a channel ->        forks a worker, which repeats this on that channel:
//                                 Task ->
//                                 <- an empty message, to say that the task has begun
//                                 <- Reply, early, if the task has made a PCH; see `PchCreation::continues`
//                                 <- Reply, which the parent sends instead if the worker dies
//
// There is no message to cancel or quit. The parent kills a worker when the library closes that worker's channel, and
// kills them all and exits when its own channel closes. So no worker outlives its caller, even one that was killed.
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

/// Returns preheat's version and a digest of this file and the device headers. The library refuses a worker whose
/// version differs, so the messages need no compatibility between builds.
std::string_view worker_version();

/// The directory under which workers serve the embedded copy of include/preheat/device. It does not exist on disk.
constexpr std::string_view virtual_root = "/__preheat__/";
/// An empty header that a source includes just after its preamble when it is to make a PCH. NVRTC has no callback for
/// "the PCH is written", but it has written the PCH by the time it opens this file, and the worker sees that open.
constexpr std::string_view checkpoint_header = "/__preheat__/checkpoint.h";

/// Says whether a parent worker loads NVRTC, loads nvJitLink, or loads nothing and runs external programs.
enum class Role : std::uint8_t { compiler, linker, tools };

/// The library's first message to a parent worker. It holds what stays fixed for that worker's life.
struct Setup {
  Role role = Role::compiler;
  std::string library;             ///< The path of NVRTC or nvJitLink.
  std::string builtins_dir;        ///< The directory of libnvrtc-builtins.
  std::uint64_t heap_size = 0;     ///< The size of NVRTC's PCH heap, or 0 if no PCH is to be used.
  bool pin_heap = false;           ///< Puts the heap at the fixed address that lets a PCH outlive its process.
  std::string private_dir;         ///< A temporary directory that the parent removes when it exits.
  std::uint64_t memory_limit = 0;  ///< A worker with more resident bytes than this is killed.
};

/// A parent worker's answer to `Setup`.
struct WorkerInfo {
  std::string error;  ///< Why the library could not be loaded. If this is set, nothing else is.
  int cuda_version = 0;
  std::vector<int> capabilities;  ///< The compute capabilities that this NVRTC can compile for.
  bool has_pch = false;           ///< This release of NVRTC supports precompiled headers.
  bool has_heap = false;          ///< The PCH heap was reserved, at the pinned address if that was asked for.
};

/// Describes a PCH file, which is a head that NVRTC reads followed by an image of the PCH heap that NVRTC maps. NVRTC
/// does not check a PCH, and a damaged one can crash it or give wrong code, so workers verify both checksums.
struct PchFile {
  std::string path;
  std::uint64_t size = 0;
  std::uint64_t head = 0;        ///< The offset of the heap image, or 0 if the image is not contiguous.
  std::uint64_t heap_bytes = 0;  ///< How much of the PCH heap NVRTC says that it needed.
  std::uint64_t head_checksum = 0;
  std::uint64_t checksum = 0;  ///< The checksum of everything after the head.
};

/// What a compile does with a precompiled header.
enum class PchAction : std::uint8_t { none, create, use };

/// One piece of compiled code for nvJitLink. Its name is for error messages.
struct LinkInput {
  std::string name;
  Format format = Format::cubin;
  std::string bytes;
};

/// One call of the compiler, the linker or an external tool. Each role reads only the members that concern it.
struct Task {
  std::string source;
  std::string name;
  std::string directory;                       ///< The working directory.
  std::map<std::string, std::string> headers;  ///< In-memory headers, from name to text.
  std::vector<std::string> flags;
  std::vector<std::string> expressions;  ///< The name expressions, as for nvrtcAddNameExpression.
  std::uint32_t seed = 1;                ///< Fixes the number that NVRTC puts into the names of internal symbols.
  Emit emit = Emit::cubin;
  /// The task is another program's NVRTC call, whose input and output must not be altered.
  bool verbatim = false;
  std::vector<std::string> kept;         ///< Symbols that `PtxTap` must keep even if no code refers to them.
  std::vector<LinkInput> inputs;         ///< The inputs of a link.
  std::vector<std::string> command;      ///< A tool's path and arguments.
  std::vector<std::string> environment;  ///< The tool's whole environment, as NAME=VALUE.

  PchAction pch_action = PchAction::none;
  PchFile pch;  ///< The PCH to use. When one is to be created, only its path is set.

  /// The request's macros that are defined only after the new PCH, so that requests with other values can share it.
  /// That is valid only if the preamble never reads them, so the worker searches each header's text for these names.
  std::vector<std::string> watched;
  bool stop_at_watched = false;  ///< Stops the compile at the first header that names a watched macro.
  bool scan_includes = false;    ///< Runs `find_watched_macros` first, and skips the compile if it finds any.

  bool counted = true;  ///< The task adds to `Counters::compiles`. This is not sent to the worker.
};

template <>
std::string serialise(const Task& task);
template <>
std::optional<Task> deserialise(std::string_view bytes);

/// Reports how a task with `PchAction::create` went.
struct PchCreation {
  bool compiled = true;  ///< False if `Task::scan_includes` found a macro, so that NVRTC was not called.
  bool written = false;  ///< The PCH file was written in full.
  /// This reply covers only the preamble. The compile is still running, and a second reply will follow.
  bool continues = false;
  /// The compile was stopped or must be repeated, so the rest of the reply is not the result of the source.
  bool incomplete = false;
  bool reached_checkpoint = false;  ///< NVRTC got as far as `checkpoint_header`.
  bool write_failed = false;
  std::uint64_t heap_bytes_required = 0;  ///< If the heap was too small, the size that NVRTC asks for.
  PchFile file;
  std::vector<std::string> watched_found;  ///< The macros of `Task::watched` that a header names.
  bool uses_source_name = false;           ///< A header names __BASE_FILE__.
  bool includes_source = false;            ///< A header includes the source itself.
  /// The preamble has mangled a symbol with the module ID, which depends on the whole source.
  bool holds_module_id = false;
  /// An encoded `NameTable`. If no PCH was written, it is filled only when `Task::watched` has macros.
  std::string names;
  HeaderSet headers;  ///< The files that were read or missed before the checkpoint.
};

/// How a task ended.
enum class Outcome : std::uint8_t {
  compiled,
  rejected,       ///< The source or the options have an error.
  failed,         ///< NVRTC returned any other status, or a tool could not run to its end.
  pch_damaged,    ///< The PCH was missing or failed its checksum.
  crashed,        ///< The worker died.
  out_of_memory,  ///< The worker passed `Setup::memory_limit` and was killed.
};

/// The result of a `Task`.
struct Reply {
  Outcome outcome = Outcome::failed;
  std::string cause;  ///< What went wrong, unless the outcome is `compiled` or `rejected`.
  std::string log;
  std::string code;
  std::vector<std::string> symbols;  ///< The lowered name of each of `Task::expressions`.
  HeaderSet headers;  ///< The files that were read or missed, apart from those inside a PCH that was used.
  PchCreation creation;
  int status = 0;                          ///< The nvrtcResult or nvJitLinkResult.
  std::map<Emit, std::string> other_code;  ///< For a verbatim task, the outputs other than `Task::emit`.
  /// NVRTC called the interposed `stat`. If it did not, it may read files unseen, and `headers` cannot be trusted.
  bool file_hooks_ran = false;
  bool wrote_files = false;   ///< NVRTC wrote a file other than a PCH, which a cache hit would not do.
  std::string refused_input;  ///< The name of the input that nvJitLinkAddData refused.
  std::string lto_ptx;        ///< The PTX that LTO gave to the assembler, if all inputs were LTO-IR.
  bool retiring = false;      ///< The worker exits after this reply.
};

/// One GPU, as the driver lists it.
struct DeviceInfo {
  std::string name;
  int capability = 0;
};

/// The answer of `preheat-worker devices`, which initialises the CUDA driver so that the caller need not.
struct DeviceReport {
  std::string error;
  int driver_version = 0;
  std::vector<DeviceInfo> devices;
};

/// The answer of `preheat-worker linker PATH`, which loads an nvJitLink to learn its version.
struct LinkerReport {
  std::string error;
  int cuda_version = 0;
};

}  // namespace preheat
