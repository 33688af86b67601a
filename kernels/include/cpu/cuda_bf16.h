// bfloat16: a float without the lower half of its bits.
#pragma once

#include "cuda_fp16.h"

#define BRANCHSTAT_FORMAT branchstat::cpu::NarrowFormat<8>
#define BRANCHSTAT_ONE __nv_bfloat16
#define BRANCHSTAT_TWO __nv_bfloat162
#define BRANCHSTAT_ONE_RAW __nv_bfloat16_raw
#define BRANCHSTAT_TWO_RAW __nv_bfloat162_raw
#define BRANCHSTAT_NAME(before, after) before##bfloat16##after
#define BRANCHSTAT_CONVERTS !defined(__CUDA_NO_BFLOAT16_CONVERSIONS__)
#define BRANCHSTAT_HAS_OPERATORS !defined(__CUDA_NO_BFLOAT16_OPERATORS__)
#define BRANCHSTAT_PAIR_HAS_OPERATORS !defined(__CUDA_NO_BFLOAT162_OPERATORS__)
#include "narrow/types.h"

inline __nv_bfloat162 __bfloat162bfloat162(__nv_bfloat16 a) { return {a, a}; }

#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0)
#define CUDART_NEG_ZERO_BF16 __ushort_as_bfloat16(0x8000)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3f80)
#define CUDART_MIN_DENORM_BF16 __ushort_as_bfloat16(1)
#define CUDART_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define CUDART_NAN_BF16 __ushort_as_bfloat16(0x7fff)

#define __CUDA_BF16_TYPES_EXIST__
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;
