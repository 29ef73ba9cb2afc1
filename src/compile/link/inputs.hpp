// What is known of a link's inputs before the linker sees them.
#pragma once

#include <string>
#include <vector>

#include <preheat/request.hpp>

#include "compile/worker/protocol.hpp"

namespace preheat {

/// Whether a normalised request goes through the linker.
bool is_link(const Request& request);

/// The compile of one of its sources: its own for null, or else that input.
Request part_of(const Request& request, const Input* input);

/// The target that its inputs call for, which is `device` with any suffix that they have.
Target target_for_inputs(const Request& request, const Target& device);

/// Refuses an input that is damaged, or that the linker would refuse obscurely or pass over in silence.
void check_input(const LinkInput& input, const Target& target, bool alone);

/// Whether all of its code is there as LTO-IR, and whether some of it is there as nothing else.
bool has_ltoir(const LinkInput& input);
bool needs_lto(const LinkInput& input);

}  // namespace preheat
