// The text that is written for a bundle.
#pragma once

#include <span>
#include <string>

#include <preheat/bundle.hpp>

#include "kernels/coop/spec.hpp"

namespace preheat::coop {

/// What follows a symbol, in the facts that give its scratch. Packs hold these.
constexpr std::string_view bytes_suffix = "_bytes";
constexpr std::string_view align_suffix = "_align";

/// `specs` is by symbol. `own` is the user's source, and the macros hold only there.
std::string render_source(const std::map<std::string, Spec>& specs, std::string_view own,
                          const std::map<std::string, std::string>& macros = {});

/// The bundle has all but its header. Its artifact's other facts are asserted there.
std::string render_header(const Bundle& bundle, std::string_view name);

/// Such as "void f(void* keys, int valid, void* scratch)". Only `void*` and `int` cross, so that no two languages can
/// disagree on a type.
std::string render_prototype(const Spec& spec, std::string_view symbol);

}  // namespace preheat::coop
