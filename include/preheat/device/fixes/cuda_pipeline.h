// This header declares uint64_t by itself, which --long-int64 must forestall.
#pragma once

#include <__preheat/long_cuda_helpers.h>
#include_next <cuda_pipeline.h>
