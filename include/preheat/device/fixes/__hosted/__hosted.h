// This folder lets NVRTC read libraries that assume a host's C++ library: Thrust, Eigen, and older releases of CUB.
// It has stand-ins for <iostream>, <string> and the like, which would hide the host code in a user's own source. So
// preheat puts it first on the include path only after a compile has failed inside one of those libraries.
//
// Other headers ask for this one with __has_include, to learn whether the folder is in use.
#pragma once
