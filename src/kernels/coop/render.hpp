// Generates the CUDA C++ of a bundle: the source that is compiled to LTO-IR, and the header that kernels include.
#pragma once

#include <span>
#include <string>

#include <preheat/bundle.hpp>

#include "kernels/coop/spec.hpp"

namespace preheat::coop {

/// The generated source defines SYMBOL_bytes and SYMBOL_align for each provider's scratch, and the bundle reads them as
/// facts. Packs store the facts under these names, so the suffixes must not change.
constexpr std::string_view bytes_suffix = "_bytes";
constexpr std::string_view align_suffix = "_align";

/// Returns the source that defines the providers. `specs` maps each provider's symbol to its spec. `user_source` comes
/// before the providers, and `macros` are defined only within it.
std::string render_source(const std::map<std::string, Spec>& specs, std::string_view user_source,
                          const std::map<std::string, std::string>& macros = {});

/// Returns the header that declares the providers in the namespace `name`. Everything in `bundle` but its header must
/// be set. The header asserts the size and alignment of each user struct, so that a kernel cannot define one
/// differently.
std::string render_header(const Bundle& bundle, std::string_view name);

/// Returns a provider's C prototype, such as "void f(void* keys, int valid, void* scratch)". Every parameter is a
/// `void*` or an `int`, so that callers in different languages cannot disagree about a type.
std::string render_prototype(const Spec& spec, std::string_view symbol);

}  // namespace preheat::coop
