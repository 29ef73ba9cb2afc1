// Reading and changing where the symbols of loaded code lead.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "frontends/shim/loaded_object.hpp"

namespace preheat::shim {

using Addresses = std::map<std::string, void*, std::less<>>;

/// The functions that `object` exports.
Addresses exported_functions(const LoadedObject& object);

/// Makes the loader find these in place of its functions from now on. Throws, with nothing changed, if it may not.
void replace_exports(const LoadedObject& object, const Addresses& replacements);

/// For each symbol of others that `object` refers to, `choose` gets its name and where it leads now, and returns where
/// it is to lead, or null. The loader must have finished with the object, unless only bound references are changed.
void replace_imports(const LoadedObject& object, const std::function<void*(std::string_view, void*)>& choose);

/// Whether a variable of `object` holds `address`.
bool stores_address(const LoadedObject& object, const void* address);
/// Changes each variable of `object` that holds one of these addresses.
void replace_stored(const LoadedObject& object, const std::map<void*, void*>& replacements);

}  // namespace preheat::shim
