#include "worker/protocol.hpp"

#include "worker/protocol_fields.hpp"

namespace preheat {

PREHEAT_FIELDS(Creation, compiled, written, continues, incomplete, reached_checkpoint, write_failed, heap_wanted, file,
               watched_found, uses_source_name, includes_source, holds_module_id, names, headers)
PREHEAT_FIELDS(LinkInput, name, format, bytes)
PREHEAT_FIELDS(DeviceInfo, name, capability)

PREHEAT_SERIALISABLE(Setup, role, library, builtins_dir, heap_size, pin_heap, private_dir, memory_limit)
PREHEAT_SERIALISABLE(Hello, error, cuda_version, capabilities, has_pch, has_heap)
PREHEAT_SERIALISABLE(Task, source, name, directory, headers, flags, expressions, seed, emit, verbatim, kept, inputs,
                     command, environment, pch_action, pch, watched, stop_at_watched, scan_includes)
PREHEAT_SERIALISABLE(Reply, outcome, cause, log, code, symbols, headers, creation, status, other_code, watched_files,
                     wrote_files, refused_input, lto_ptx, retiring)
PREHEAT_SERIALISABLE(DeviceReport, error, driver_version, devices)
PREHEAT_SERIALISABLE(LinkerReport, error, cuda_version)

}  // namespace preheat
