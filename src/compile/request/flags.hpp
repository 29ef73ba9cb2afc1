// What a request's pass-through flags, which may be NVRTC's or nvcc's, mean for the request as a whole.
#pragma once

#include <string>
#include <vector>

#include <preheat/request.hpp>

#include "cuda/toolchain/flag_queries.hpp"
#include "cuda/toolchain/options.hpp"
#include "cuda/toolchain/target.hpp"

namespace preheat {

/// Moves the flags that have a typed option there, and refuses those that cannot be served. All others stay word for
/// word, even if they are to be ignored, since the keys of packs hold them. The request's directory is absolute.
void absorb_flags(Request& request);

/// Takes the targets that `flags` name with -arch, -code and -gencode into `Options::arch`, and removes those flags
/// unless nvcc must see them.
void absorb_targets(Request& request, std::vector<Flag>& flags);

/// A normalised request for just one of its targets.
Request for_target(Request request, const ListedTarget& target);

/// The virtual architecture that a -gencode says to compile for, on the way to `target`; by default, the target's own.
Target virtual_target(const Options& options, const Target& target);

/// What the -gencode flags that are left among the options name.
std::vector<ListedTarget> gencode_targets(const Options& options);

/// The first flag that changes device code in a way that only nvcc can; empty if there is none.
std::string flag_needing_nvcc(const Options& options);

/// Whether the options or their flags ask for code that is yet to be linked.
bool is_relocatable(const Options& options);

/// The value of an option that takes true or false.
inline bool is_true(const Flag& flag) { return flag.value == "true" || flag.value == "1"; }

/// The value of a -D as the preprocessor is to see it. For nvcc's sake, builds write a comma in one as "\,".
std::string macro_value(std::string value);

}  // namespace preheat
