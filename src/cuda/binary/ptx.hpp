// A partial PTX parser: just enough to find the version, the target and the kernels.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include <preheat/inspect.hpp>

namespace preheat {

bool is_ptx(std::string_view text);
/// Throws if the PTX is truncated. PTX records only the sizes of parameters, so their types are left empty, as is each
/// kernel's demangled `name`.
Inspection read_ptx(std::string_view text);

/// Maps the symbol of each kernel and function to its body, braces included.
using PtxBodies = std::map<std::string_view, std::string_view>;
PtxBodies ptx_bodies(std::string_view text);

/// Generated code that works only for one block size says so in a PTX comment: this prefix, and then for example "128 1
/// 1". A launch is checked against those comments.
constexpr std::string_view block_marker = "// preheat needs the block ";
/// Returns the text after each `block_marker` in the kernel, and in the functions that it calls directly or indirectly.
std::set<std::string> required_blocks(std::string_view text, std::string_view kernel);

/// Returns the PTX's `.version` as 10 * major + minor, or 0 if it has none.
int ptx_isa(std::string_view text);
/// Returns the newest PTX ISA that a driver or a toolkit of this CUDA release can read.
int ptx_isa_of_cuda(int cuda_version);
std::string format_ptx_isa(int isa);

/// Returns the CUDA version from the "Cuda compilation tools, release 13.0" that NVIDIA's tools write into their
/// output, or 0 if `text` has none.
int producer_cuda_version(std::string_view text);

}  // namespace preheat
