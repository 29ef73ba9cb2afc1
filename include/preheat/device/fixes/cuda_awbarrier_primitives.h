// The wrapped header declares uint64_t as unsigned long long, which conflicts with --long-int64.
#pragma once

#include <__preheat/long_cuda_helpers.h>
#include_next <cuda_awbarrier_primitives.h>
