// Half precision.
#pragma once

#include "narrow/format.h"

#define BRANCHSTAT_FORMAT branchstat::cpu::NarrowFormat<5>
#define BRANCHSTAT_ONE __half
#define BRANCHSTAT_TWO __half2
#define BRANCHSTAT_ONE_RAW __half_raw
#define BRANCHSTAT_TWO_RAW __half2_raw
#define BRANCHSTAT_NAME(before, after) before##half##after
#define BRANCHSTAT_CONVERTS !defined(__CUDA_NO_HALF_CONVERSIONS__)
#define BRANCHSTAT_HAS_OPERATORS !defined(__CUDA_NO_HALF_OPERATORS__)
#define BRANCHSTAT_PAIR_HAS_OPERATORS !defined(__CUDA_NO_HALF2_OPERATORS__)
#include "narrow/types.h"

inline __half2 __half2half2(__half a) { return {a, a}; }

#define CUDART_ZERO_FP16 __ushort_as_half(0)
#define CUDART_NEG_ZERO_FP16 __ushort_as_half(0x8000)
#define CUDART_ONE_FP16 __ushort_as_half(0x3c00)
#define CUDART_MIN_DENORM_FP16 __ushort_as_half(1)
#define CUDART_MAX_NORMAL_FP16 __ushort_as_half(0x7bff)
#define CUDART_INF_FP16 __ushort_as_half(0x7c00)
#define CUDART_NAN_FP16 __ushort_as_half(0x7fff)

#define __CUDA_FP16_TYPES_EXIST__
using half = __half;
using half2 = __half2;
using nv_half = __half;
using nv_half2 = __half2;
using __nv_half = __half;
using __nv_half2 = __half2;
