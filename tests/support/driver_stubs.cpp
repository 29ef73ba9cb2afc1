// Every function that the library wants of a driver, answering "not supported". A stand-in defines those that it has.
#include "cuda/driver/driver.hpp"

// NOLINTBEGIN(readability-identifier-naming)
#define QUOTED(name) #name
#define STUB(name)                                                  \
  extern "C" [[gnu::weak]] int stub_##name() __asm__(QUOTED(name)); \
  int stub_##name() { return CUDA_ERROR_NOT_SUPPORTED; }
PREHEAT_DRIVER_FUNCTIONS(STUB)
// NOLINTEND(readability-identifier-naming)
