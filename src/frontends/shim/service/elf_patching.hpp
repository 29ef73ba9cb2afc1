// Changing where the symbols of loaded ELF objects lead. The address of a function can be in three kinds of place, and
// there is a `replace_` function for each:
//
//   1. the dynamic symbol table of the library that defines it, which `dlsym` and all later binding read;
//   2. the slots, mostly in the GOT, that the loader has filled in for objects that link that library;
//   3. the global variables into which code has copied it.
//
// A copy on the heap or on a stack is out of reach. No machine code is changed. Other threads may be running, so each
// address is replaced with one atomic store. Call these functions within `for_each_object`.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "frontends/shim/loaded_object.hpp"

namespace preheat::shim {

/// The addresses of functions, by their names.
using Addresses = std::map<std::string, void*, std::less<>>;

/// Returns the functions that `object` exports.
Addresses exported_functions(const LoadedObject& object);

/// Rewrites the symbol table of `object`, so that from now on the loader resolves these of its functions to the given
/// addresses. Throws, with nothing changed, if the system does not let the table be made writable.
void replace_exports(const LoadedObject& object, const Addresses& replacements);

/// Rewrites the slots through which `object` refers to the symbols of other objects. For each slot, `choose` gets the
/// symbol's name and the slot's present value, and returns the new value, or null to leave it.
///
/// The loader would overwrite a slot that it has yet to relocate. So either it must have finished with `object`, or
/// `choose` must change only slots that are bound already.
void replace_imports(const LoadedObject& object, const std::function<void*(std::string_view, void*)>& choose);

/// Returns whether any aligned word in the writable segments of `object`, such as a global variable, equals `address`.
bool stores_address(const LoadedObject& object, const void* address);
/// Replaces each such word that equals a key of `replacements`, which must not be empty.
void replace_stored_addresses(const LoadedObject& object, const std::map<void*, void*>& replacements);

}  // namespace preheat::shim
