// Learns a kernel's parameter types in the compile that builds it, even if it is `extern "C"`.
//
// A header ahead of the source declares a kernel template and never defines it, so it leaves nothing in the code.
// Asking NVRTC for the symbol of `probe<T>` returns `T`, mangled; and `T` is computed from the user's kernel.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

#include <preheat/artifact.hpp>

namespace preheat {

constexpr const char* probe_header_name = "__preheat_probe.h";
std::string_view probe_header();

constexpr std::size_t probes_per_kernel = 2;

/// The name expressions that describe `expression`. Measuring what a pointer points to instantiates that type, which
/// a source may not survive; `measure_pointees` leaves it out.
std::array<std::string, probes_per_kernel> probe_expressions(std::string_view expression, bool measure_pointees);

/// The types that those expressions ask about.
std::array<std::string, probes_per_kernel> probe_types(std::string_view expression, bool measure_pointees);

/// Likewise for the value of an integer constant expression. `answer` is any symbol that holds that type.
std::string fact_expression(std::string_view fact);
std::string fact_type(std::string_view fact);
Fact read_fact(std::string_view fact, std::string_view answer);

/// `answers` are the symbols of the probe expressions.
Symbol read_probes(std::string symbol, std::span<const std::string, probes_per_kernel> answers);

/// Empty if `mangled` is beyond the C++ library's demangler.
std::string demangle(const char* mangled);

/// A symbol demangled, or as it is if it is not mangled.
std::string readable_symbol(const std::string& symbol);

/// Gives types to parameters that have only their sizes, as far as a kernel's demangled name tells them.
void name_parameters(std::string_view demangled, std::vector<Parameter>& parameters);

/// Such as "int32" or "16-byte value", for a type whose name is not known.
std::string describe_type(TypeKind kind, std::uint32_t size);

}  // namespace preheat
