// Examines a link's inputs before nvJitLink sees them, and splits a request into the compiles that its link needs.
#pragma once

#include <string>
#include <vector>

#include <preheat/request.hpp>

#include "compile/worker/protocol.hpp"

namespace preheat {

/// Returns whether a normalised request needs the linker.
bool is_link(const Request& request);

/// Returns the request that compiles one source of a link, to LTO-IR or to a relocatable cubin. That source is `input`,
/// or the request's own if `input` is null. Only the latter is asked for the request's kernels and facts.
Request compile_request_for(const Request& request, const Input* input);

/// Returns the target to link for on a GPU. That is `device` with any suffix, as in sm_90a, that the compiled inputs
/// need.
Target target_for_inputs(const Request& request, const Target& device);

/// Throws if an input is damaged, or if nvJitLink would ignore it or refuse it with an obscure message. A cubin that is
/// not relocatable is accepted only if it is `alone`, the link's only input.
void check_input(const LinkInput& input, const Target& target, bool alone);

/// Returns whether all of the input's code is available as LTO-IR, so that it can take part in LTO.
bool has_ltoir(const LinkInput& input);
/// Returns whether some of the input's code is available only as LTO-IR, so that the link must use LTO.
bool needs_lto(const LinkInput& input);

}  // namespace preheat
