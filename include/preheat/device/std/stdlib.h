#pragma once

// C headers include this one inside `extern "C"`, where templates and overloads are not allowed.
extern "C++" {
#include <cstdlib>
}
