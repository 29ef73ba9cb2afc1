// Detects a function that is defined both in LTO-IR and in a cubin or PTX.
//
// nvJitLink accepts such a link without a word, so one of the two definitions is lost in silence. LTO-IR is opaque, so
// preheat cannot compare the symbols itself. But nvJitLink does refuse two definitions that are both in LTO-IR. So
// `Link::check_for_duplicates` compiles an empty stub, as LTO-IR, for each function of the other inputs, and links
// those stubs with the real LTO-IR. A symbol that this trial link reports is a duplicate.
#pragma once

#include <map>
#include <span>
#include <string>

#include "compile/worker/protocol.hpp"

namespace preheat {

/// Maps the symbol of each external device function that `inputs` define, and not weakly, to the name of its input.
std::map<std::string, std::string> strong_functions(std::span<const LinkInput> inputs);

/// Returns an NVRTC task that compiles an empty definition of each of `functions` to LTO-IR.
Task stub_definitions_task(const std::map<std::string, std::string>& functions, const std::string& arch);

}  // namespace preheat
