// A typed wrapper of `dlsym`, for the libraries that are loaded at run time.
#pragma once

#include <dlfcn.h>

namespace preheat {

/// Sets `function` to a symbol of a library from `dlopen`, or to null if it has none. Returns whether it was found.
template <class Function>
bool find_symbol(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(::dlsym(library, name));
  return function != nullptr;
}

}  // namespace preheat
