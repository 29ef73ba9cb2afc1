#include "compile/nvrtc/pch/entry.hpp"

#include "compile/worker/protocol_fields.hpp"

namespace preheat {

PREHEAT_SERIALISABLE(PchEntry, kind, reason, file, headers, offered, log, maker, macro_lines, tied_to)
PREHEAT_SERIALISABLE(SelfTestResult, pch, names, detail)

}  // namespace preheat
