// The less common names that nvcc brings into every source from glibc's <math.h>, <limits.h>, <stdlib.h> and <time.h>.
// They stand apart from those headers because sources written for NVRTC define them for themselves. preheat
// pre-includes this header once a source has failed for want of one of them.
#pragma once

#include <climits>

#define M_Ef 2.7182818284590452354F
#define M_LOG2Ef 1.4426950408889634074F
#define M_LOG10Ef 0.43429448190325182765F
#define M_LN2f 0.69314718055994530942F
#define M_LN10f 2.30258509299404568402F
#define M_PIf 3.14159265358979323846F
#define M_PI_2f 1.57079632679489661923F
#define M_PI_4f 0.78539816339744830962F
#define M_1_PIf 0.31830988618379067154F
#define M_2_PIf 0.63661977236758134308F
#define M_2_SQRTPIf 1.12837916709551257390F
#define M_SQRT2f 1.41421356237309504880F
#define M_SQRT1_2f 0.70710678118654752440F

#define MAXFLOAT 3.4028234663852886e+38F

// Recent releases of libcu++ define these.
#ifndef FP_ILOGB0
#define FP_ILOGB0 INT_MIN
#define FP_ILOGBNAN INT_MIN
#endif

#define LONG_LONG_MIN LLONG_MIN
#define LONG_LONG_MAX LLONG_MAX
#define ULONG_LONG_MAX ULLONG_MAX
#define SSIZE_MAX LONG_MAX
#define WORD_BIT 32
#define LONG_BIT 64
#define __WORDSIZE 64
#define CHAR_WIDTH 8
#define SCHAR_WIDTH 8
#define UCHAR_WIDTH 8
#define SHRT_WIDTH 16
#define USHRT_WIDTH 16
#define INT_WIDTH 32
#define UINT_WIDTH 32
#define LONG_WIDTH 64
#define ULONG_WIDTH 64
#define LLONG_WIDTH 64
#define ULLONG_WIDTH 64
#define MB_LEN_MAX 16
#define NAME_MAX 255
#define PATH_MAX 4096
#define BUFSIZ 8192

#define RAND_MAX 2147483647
#define CLOCKS_PER_SEC 1000000L

#define __always_inline __inline__ __attribute__((always_inline))
