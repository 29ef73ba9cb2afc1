// Serialisation of the types that appear both in the workers' messages and in the stored entries of PCH files.
#pragma once

#include "compile/worker/protocol.hpp"
#include "util/serial_impl.hpp"

namespace preheat {

PREHEAT_FIELDS(HeaderFile, path, digest, stamp, real_path_checksum, identity, gcc_identity)
PREHEAT_FIELDS(HeaderSet, files, absent, in_memory)
PREHEAT_FIELDS(PchFile, path, size, head, heap_bytes, head_checksum, checksum)

}  // namespace preheat
