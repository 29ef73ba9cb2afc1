#include "compile/nvrtc/pch/entry.hpp"

#include "compile/worker/protocol_fields.hpp"

namespace preheat {

// The members' names are the keys of the stored form. A file with other keys fails to load, and is made again.
PREHEAT_SERIALISABLE(PchEntry, kind, reason, file, headers, in_memory_names, log, creator_name, macro_lines,
                     source_identity)
PREHEAT_SERIALISABLE(SelfTestResult, pch_works, names_complete, detail)

}  // namespace preheat
