// A header that is shared with the host wraps C's headers in `extern "C"`, and declares its stream operators.
extern "C" {
#include <endian.h>
#include <errno.h>
#include <math.h>
#include <stdint.h>
#include <sys/types.h>
}

#include <iosfwd>

struct Status {
  int32_t code;
};
std::ostream& operator<<(std::ostream&, const Status&);

static_assert(EINVAL == 22 && EDOM == 33 && ERANGE == 34 && be64toh(1) == 1ULL << 56);

extern "C" __global__ void c_library(Status* status, ssize_t size) { status->code = size < 0 ? EINVAL : sqrt(size); }
