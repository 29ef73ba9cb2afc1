// As much of PTX's text as it takes to find its version, its target and its kernels.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include <preheat/inspect.hpp>

namespace preheat {

bool is_ptx(std::string_view text);
/// Throws if it is cut short. Parameters have only their sizes, and kernels no `name`.
Inspection read_ptx(std::string_view text);

/// The body of each kernel and function, with its braces, by its symbol.
using PtxBodies = std::map<std::string_view, std::string_view>;
PtxBodies ptx_bodies(std::string_view text);

/// A comment that starts so, and goes on as "128 1 1", says that the code around it serves only such blocks.
constexpr std::string_view block_marker = "// preheat needs the block ";
/// Each that the kernel has, or a function that it calls, as it stands there.
std::set<std::string> required_blocks(std::string_view text, std::string_view kernel);

/// Its `.version`, as 10 * major + minor; 0 if it has none.
int ptx_isa(std::string_view text);
/// The newest PTX ISA that a driver or a toolkit of this CUDA release reads.
int ptx_isa_of_cuda(int cuda_version);
std::string format_ptx_isa(int isa);

/// The CUDA version in the "release 13.0" that NVIDIA's tools sign their output with; 0 if there is none.
int stated_release(std::string_view text);

}  // namespace preheat
