// Interprets a request's pass-through flags (`Options::flags`), which may be spelled for NVRTC or for nvcc.
#pragma once

#include <string>
#include <vector>

#include <preheat/request.hpp>

#include "cuda/toolchain/flag_queries.hpp"
#include "cuda/toolchain/options.hpp"
#include "cuda/toolchain/target.hpp"

namespace preheat {

/// Moves -D, -I, -std and the targets from the flags into their typed options, and throws for a flag that cannot be
/// served. Other flags stay word for word, even those that will be ignored, because the keys of packs contain them.
/// `request.directory` must be absolute.
void absorb_flags(Request& request);

/// Moves the targets that `flags` name with -arch, -code and -gencode into `Options::arch`, and removes those flags
/// unless nvcc must see them. Throws if the flags contradict each other or the option.
void absorb_targets(Request& request, std::vector<Flag>& flags);

/// Returns a normalised request narrowed to one of its targets.
Request for_target(Request request, const ListedTarget& target);

/// Returns the virtual architecture that a -gencode flag names for `target`, or `target` itself if none does.
Target virtual_target(const Options& options, const Target& target);

/// Returns the targets of the -gencode flags that `absorb_targets` has left in place.
std::vector<ListedTarget> gencode_targets(const Options& options);

/// Returns the first flag that changes device code in a way that only nvcc can, or an empty string if there is none.
std::string flag_needing_nvcc(const Options& options);

/// Returns whether the options or their flags ask for relocatable device code. The last flag wins.
bool is_relocatable(const Options& options);

/// Returns the value of a flag that takes true or false.
inline bool is_true(const Flag& flag) { return flag.value == "true" || flag.value == "1"; }

/// Returns the value of a -D as the preprocessor should see it. Builds write a comma as "\," to stop nvcc from
/// splitting the value there, and this removes that backslash.
std::string macro_value(std::string value);

}  // namespace preheat
