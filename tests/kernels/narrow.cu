// Half precision and bfloat16. Older cards lack their arithmetic.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "expect.cuh"

#if __CUDA_ARCH__ >= 800
__device__ int bits(half x) { return __half_as_ushort(x); }
__device__ int bits(nv_bfloat16 x) { return __bfloat16_as_ushort(x); }

__device__ void conversions(Opaque hide) {
  EXPECT(sizeof(half) == 2 && alignof(half2) == 4 && sizeof(nv_bfloat162) == 4);
  EXACT(bits(__float2half(hide(0.1f))), 0x2e66);
  EXACT(bits(__float2half_ru(hide(0.1f))), 0x2e67);
  EXACT(bits(__float2half_rd(hide(-0.1f))), 0xae67);
  EXACT(bits(__float2half(hide(65519.f))), 0x7bff);
  EXACT(bits(__float2half(hide(65520.f))), 0x7c00);
  EXACT(bits(__float2half_rz(hide(1e30f))), 0x7bff);
  EXACT(bits(__float2half_ru(hide(-1e30f))), 0xfbff);
  EXACT(bits(__float2half_ru(hide(1e-30f))), 1);
  EXACT(bits(__float2half(hide(-1e-30f))), 0x8000);
  EXACT(bits(__float2half(hide(NAN))), 0x7fff);
  EXACT(bits(__double2half(hide(1 + 0x1p-11 + 0x1p-40))), 0x3c01);
  EXACT(bits(__int2half_rn(hide(2049))), 0x6800);
  EXACT(bits(__int2half_ru(hide(2049))), 0x6801);
  EXACT(__half2int_rn(half(hide(2.5f))), 2);
  EXACT(__half2int_rd(half(hide(-2.5f))), -3);
  EXACT(int(half(hide(-2.5f))), -2);
  EXACT(__half2uint_rz(half(hide(-2.5f))), 0u);
  EXACT(__half2short_rz(half(hide(60000.f))), short(32767));
  EXACT(__half2int_rz(half(hide(NAN))), 0);

  EXACT(bits(__float2bfloat16(hide(0.1f))), 0x3dcd);
  EXACT(bits(__float2bfloat16_rz(hide(0.1f))), 0x3dcc);
  EXACT(bits(__float2bfloat16(hide(FLT_MAX))), 0x7f80);
  EXACT(bits(__ll2bfloat16_rn(hide((1ll << 60) + (1ll << 52) + 1))), 0x5d81);
  EXACT(__bfloat162int_rn(nv_bfloat16(hide(1e20f))), INT_MAX);
}

template <class Real, class Pair>
__device__ void arithmetic(Opaque hide, float epsilon) {
  const auto of = [=](float x) { return Real(hide(x)); };
  const Real one = of(1), two = of(2), three = of(3), nan = of(NAN);
  EXACT(float(one + of(epsilon / 2)), 1.f);
  EXACT(float(one + of(epsilon * 1.5f)), 1 + 2 * epsilon);
  EXACT(float(three * two - one), 5.f);
  EXACT(float(-three / two), -1.5f);
  EXACT(float(__hfma(of(1 + epsilon), of(1 - epsilon), -one)), -epsilon * epsilon);
  // The product lies just between two values, and the addend decides.
  EXACT(float(__hfma(of(1 + epsilon), of(1.5f), of(epsilon > 0.001f ? -1e-30f : -1e-7f))),
        1.5f + epsilon);
  EXACT(float(__hadd_sat(two, three)), 1.f);
  EXACT(float(__hmul_sat(nan, one)), 0.f);
  EXACT(float(__hfma_relu(two, -three, one)), 0.f);
  EXACT(float(__hmax(nan, two)), 2.f);
  EXACT(float(__hmin(of(0.f), of(-0.f))), -0.f);
  EXPECT(__hisnan(__hmax_nan(nan, two)) && __hisinf(of(-INFINITY)) == -1 && !__hisinf(nan));
  EXPECT(one < two && !(nan < two) && __hltu(nan, two) && !__hne(nan, two) && nan != nan);
  EXACT(float(hrint(of(2.5f))), 2.f);
  WITHIN(float(hsqrt(two)), 1.41421356, epsilon);
  WITHIN(float(hexp(one)), 2.71828183, 2 * epsilon);
  Real counter = one;
  counter += two;
  EXPECT(counter++ == three && counter == two + two);

  const Pair low(one, two), high(three, two);
  const Pair sum = __hfma2(low, high, low) + __lowhigh2highlow(high);
  EXPECT(__low2float(sum) == 6 && __high2float(sum) == 9);
  EXPECT(__hble2(low, high) && !__hblt2(low, high) && __hlt2_mask(low, high) == 0xffff);
  EXPECT(__hlt2(low, high) == Pair(one, of(0)));
  EXPECT(__hcmadd(low, high, low) == Pair(of(0), of(10)));
}
#endif

__global__ void check(int zero) {
#if __CUDA_ARCH__ >= 800
  conversions({zero});
  arithmetic<half, half2>({zero}, 0x1p-10f);
  arithmetic<nv_bfloat16, nv_bfloat162>({zero}, 0x1p-7f);
#endif
}

// One thread for each pattern of 16 bits.
__global__ void every_value() {
#if __CUDA_ARCH__ >= 800
  const int own = blockIdx.x * blockDim.x + threadIdx.x, magnitude = own & 0x7fff;
  if (magnitude >= 0x7bff) return;
  const float value = __ushort_as_half(own), next = __ushort_as_half(own + 1);
  const int exponent = magnitude >> 10, fraction = magnitude & 0x3ff;
  EXACT(fabsf(value), exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24));
  EXACT(bits(half(value)), own);
  EXACT(bits(half((value + next) / 2)), own + own % 2);
  EXACT(bits(__float2half_rz((value + next) / 2)), own);
  EXACT(bits(__float2bfloat16(__int_as_float(own << 16 | 0x8000))), own + own % 2);
#endif
}

__global__ void contend(half* totals) {
#if __CUDA_ARCH__ >= 800
  atomicAdd(totals, half(1.f));
  atomicAdd(reinterpret_cast<nv_bfloat16*>(totals + 1), nv_bfloat16(1.f));
  atomicAdd(reinterpret_cast<half2*>(totals + 2), __floats2half2_rn(1, 2));
  EXACT(float(__shfl_xor_sync(~0u, __uint2half_rn(threadIdx.x), 1)), float(threadIdx.x ^ 1));
#endif
}
