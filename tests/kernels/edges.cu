// What C++ leaves undefined, or leaves to the processor. Each expected value is an H100's.
// Operands are hidden from the compiler, which takes it that no count is too large and no divisor 0.
#include <cmath>
#include <cstring>
#if __CUDA_ARCH__ >= 700
#include <cuda/atomic>
#endif

#include "expect.cuh"

#define MASK(bits) ((1u << (bits)) - 1)

template <class T>
struct Box {
  T value;
};

struct Wrapped {
  int value;
  __device__ Wrapped operator>>(int count) const { return {value + count}; }
  __device__ Wrapped operator/(int divisor) const { return {value - divisor}; }
};

template <class T>
__device__ T shifted(T value, int count) {
  return value >> count;
}

template <class T, class Divisor>
__device__ T divided(T value, Divisor divisor) {
  return value / divisor;
}

__device__ void shifts(Opaque v) {
  EXACT(v(1u) << v(31), 0x80000000u);
  EXACT(v(1u) << v(32), 0u);
  EXACT(v(1u) << v(-1), 0u);
  EXACT(v(-5) << v(33), 0);
  EXACT(v(0x80000000u) >> v(32), 0u);
  EXACT(v(5) >> v(64), 0);
  EXACT(v(-5) >> v(32), -1);
  EXACT(v(-5) >> v(-1), -1);
  EXACT(v(1ull) << v(32), 0x100000000ull);
  EXACT(v(1ull) << v(64), 0ull);
  EXACT(v(-5ll) >> v(65), -1ll);
  EXACT(v(~0ull) >> v(64), 0ull);
  EXACT(v(1u) << v(0x100000001ll), 2u);
  EXACT(v((unsigned char)1) << v(9), 512);
  EXACT(v(3u) << (v(33) & 31), 6u);
  EXACT(v(1u) + v(2u) << v(1) + v(1) >> v(1), 6u);
  EXACT(v(MASK(v(32))), ~0u);
  EXACT(shifted(v(8u), v(35)), 0u);
  EXACT(shifted(Wrapped{8}, v(35)).value, 43);
  EXACT(Box<Box<unsigned>>{{v(8u)}}.value.value >> v(35), 0u);

  unsigned words[2] = {v(1u), v(8u)};
  int at = v(0);
  words[at++] <<= v(32);
  (words[at] |= 1) >>= v(33);
  EXPECT(at == 1 && words[0] == 0 && words[1] == 0);
  volatile int kept = v(-8);
  kept >>= v(33);
  EXPECT(kept == -1);
}

enum Level { low, high };

struct Cell {
  short index;
  __device__ Cell(float x) : index(x) {}
};

__device__ int passed(int value) { return value; }
__device__ unsigned returned(float x) { return x; }

template <class To, class From>
__device__ To cast(From x) {
  return To(x);
}

template <class Real>
__device__ void conversions(Opaque v) {
  const Real nan = v(Real(NAN)), huge = v(Real(5e9)), infinity = v(Real(INFINITY));
  constexpr unsigned of_nan = sizeof(Real) == 4 ? 0 : 0x80000000;
  EXACT((int)nan, int(of_nan));
  EXACT((unsigned)nan, of_nan);
  EXACT((long long)nan, LLONG_MIN);
  EXACT((unsigned long long)nan, 1ull << 63);
  EXACT(int(huge), INT_MAX);
  EXACT(static_cast<int>(-huge), INT_MIN);
  EXACT(uint32_t(huge), UINT_MAX);
  EXACT(unsigned(v(Real(-1.5))), 0u);
  EXACT(int(v(Real(-1.5))), -1);
  EXACT(long(infinity), LONG_MAX);
  EXACT(long(-infinity), LONG_MIN);
  EXACT(size_t(infinity), SIZE_MAX);
  EXACT(size_t(-huge), 0ul);
  EXACT(+(unsigned char)v(Real(300.5)), 44);
  EXACT(+(unsigned char)v(Real(-300.5)), 0);
  EXACT(+(signed char)huge, -1);
  EXACT(+(short)v(Real(-70000.5)), -4464);
  EXACT(+(unsigned short)infinity, 0xffff);
  EXACT(+(short)nan, 0);
  EXPECT(bool(nan));
  EXACT((int)floor(huge), INT_MAX);
  EXACT(cast<int>(huge), INT_MAX);
  EXACT(cast<Real>(huge), huge);
  EXACT(cast<int>(v(7)), 7);
  EXACT(lrint(infinity), LONG_MAX);
  EXACT(std::llrint(infinity), LLONG_MAX);
  EXACT(lround(infinity), LONG_MAX);
  EXACT(std::llround(nan), LLONG_MIN);

  int initial = huge * 2, assigned, summed = v(1), scaled = v(-2);
  assigned = v(1) ? huge : 0;
  summed += huge, scaled *= huge;
  EXPECT(initial == INT_MAX && assigned == INT_MAX && summed == INT_MAX && scaled == INT_MIN);
  EXACT(passed(huge), INT_MAX);
  EXACT(returned(-huge), 0u);
  EXACT(+Cell(huge).index, -1);
  EXACT(make_int2(huge, -huge).x, INT_MAX);
  EXACT([=]() -> int { return huge; }(), INT_MAX);
}

__device__ float halved(int value) { return value / 2; }

// The compiler keeps no place in the source for these operands.
template <class Real>
__device__ int conversions_in_a_template(const Real* values, Real& huge, Real lowest) {
  int initial = *values, direct(huge), assigned;
  assigned = -lowest;
  const auto half = halved(huge);
  EXPECT(initial == INT_MAX && direct == INT_MAX && assigned == INT_MAX && half * 2 > 0);
  EXACT((int)values[0], INT_MAX);
  EXACT((int)*values, INT_MAX);
  EXACT(int(huge), INT_MAX);
  EXACT(passed(-lowest), INT_MAX);
  EXACT(make_int2(0, *values).y, INT_MAX);
  EXACT((Real)64 * (1 << int(values[1])), Real(0));
  EXACT(7 / (int)values[2] >> (int)values[1], -1);
  return -lowest;
}

__device__ void constant_conversions(Opaque v) {
  const float nan = NAN, huge = 5e9f;
  EXACT(passed(nan), 0);
  EXACT(passed(huge), INT_MAX);
  EXACT(returned(-huge), 0u);
  EXACT(int(INFINITY), INT_MAX);
  EXACT(v(0) + (int)1e30 / 2 + (unsigned char)-huge, INT_MAX / 2);
  EXACT(static_cast<unsigned>(huge), UINT_MAX);
  EXACT(int(Level(v(NAN))), 0);
}

struct Flags {
  unsigned small : 3;
};

__device__ int next(int& state) { return state *= 2; }

__device__ void divisions(Opaque v) {
  EXACT(v(7) / v(0), -1);
  EXACT(v(-7) / v(0), -1);
  EXACT(v(5u) / v(0u), ~0u);
  EXACT(v(INT_MIN) / v(-1), INT_MIN);
  EXACT(v(INT_MIN) % v(-1), 0);
  EXACT(v(LLONG_MIN) / v(-1ll), LLONG_MIN);
  EXACT(v(LLONG_MIN) % v(-1ll), 0ll);
  EXACT(v(7u) / v(-1), 0u);
  EXACT(v(6) * v(7) / v(4) % v(4) * v(3), 6);
  EXACT(-v(7) / (int)v(2.5f), -3);
  EXACT(divided(v(9), v(0)), -1);
  EXACT(divided(v(9.f), v(2)), 4.5f);
  EXACT(divided(Wrapped{9}, v(2)).value, 7);

  int share = v(9), state = v(3);
  share /= v(0);
  EXACT(share, -1);
  EXACT(next(state) % next(state), 6);
  const Flags flags = {v(2u)};
  EXACT(v(-8) / flags.small, -4);
}

__device__ long long bits(double x) { return __double_as_longlong(x); }
__device__ int bits(float x) { return __float_as_int(x); }

__device__ void nans(Opaque v) {
  const float zero = v(0.f), infinity = v(INFINITY), born = zero / v(0.f);
  constexpr int of_float = 0x7fffffff;
  EXACT(bits(born), of_float);
  EXACT(bits(infinity - v(INFINITY)), of_float);
  EXACT(bits(fmaf(infinity, zero, 2)), of_float);
  EXACT(bits(-born), of_float);
  EXACT(bits(fabsf(born)), of_float);
  EXACT(bits(v(NAN) + 2), of_float);
  EXACT(bits(sqrtf(v(-1.f))), of_float);
  EXACT(bits(rsqrtf(v(-1.f))), of_float);
  EXACT(bits(logf(v(-1.f))), of_float);
  EXACT(bits(acosf(v(2.f))), of_float);
  EXACT(bits(powf(v(-1.f), v(.5f))), of_float);
  EXACT(bits(fmodf(v(2.f), zero)), of_float);
  EXACT(bits(erfinvf(v(2.f))), of_float);
  EXPECT(bits(sinf(infinity)) == of_float && bits(cosf(infinity)) == of_float);
  EXPECT(!signbit(born) && copysignf(2, born) == 2);
  EXACT(bits(__int_as_float(v(int(0xffc00000)))), int(0xffc00000));

  union {
    float real;
    int whole;
  } both = {infinity * zero};
  EXACT(both.whole, of_float);
  float stored[8];
  for (int k = 0; k < 8; ++k) stored[k] = (infinity + k) * zero;
  int copied;
  memcpy(&copied, &stored[v(5)], sizeof copied);
  EXACT(copied, of_float);
  EXACT(*reinterpret_cast<const int*>(&stored[v(2)]), of_float);

  const double wide = v(0.) / v(0.);
  constexpr long long of_double = 0xfff8000000000000;
  EXACT(bits(wide), of_double);
  EXACT(bits(-wide), of_double);
  EXACT(bits(fabs(wide)), of_double);
  EXACT(bits(std::abs(wide)), of_double);
  EXACT(bits(sqrt(v(-1.))), of_double);
  EXACT(bits(log(v(-1.))), of_double);
  EXACT(bits(log10(v(-1.))), of_double);
  EXACT(bits(acos(v(2.))), of_double);
  EXACT(bits(float(wide)), int(0xffc00000));
  EXACT(bits(double(born)), 0x7fffffffe0000000ll);
  EXACT(-v(2.), -2.);
  EXACT(fabs(v(-0.)), 0.);
}

__device__ int kind_of(double) { return 1; }
__device__ int kind_of(long double) { return 2; }

__device__ void long_doubles(Opaque v) {
  EXPECT(v(0.1) == 0.1L);
  static_assert(sizeof(long const double) == sizeof(long double));
  long double sum = v(1.);
  sum += 1e-17L;
  EXACT(double(sum - 1), 0.);
  EXACT(kind_of(v(1.)), 1);
}

__device__ int store(int* to, int value) { *to = value; }

__device__ float store_if_positive(int* to, int value) {
  if (value <= 0) return -1;
  *to = value;
}

__device__ void missing_returns(Opaque v) {
  int stored = 0;
  store(&stored, v(3));
  EXACT(stored, 3);
  __syncthreads();
  store_if_positive(&stored, v(4));
  EXACT(stored, 4);
  [&](int value) -> int {
    if (value) stored = value;
    else return 0;
  }(v(5));
  EXACT(stored, 5);
  EXACT(store_if_positive(&stored, v(0)), -1.f);
}

__device__ float in_global;

__device__ float atomic_sum(float* total, float first, float second) {
  atomicExch(total, first);
  atomicAdd(total, second);
  return atomicExch(total, 0.f);
}

__device__ void subnormals(Opaque v) {
  __shared__ float in_shared;
  EXACT(atomic_sum(&in_global, v(1e-40f), v(1e-40f)), 0.f);
  EXACT(atomic_sum(&in_global, v(-1e-40f), v(-1e-40f)), -0.f);
  EXACT(atomic_sum(&in_global, v(0x1p-126f), v(-1e-40f)), 0x1p-126f);
  EXACT(atomic_sum(&in_global, v(0x1.8p-126f), v(-0x1p-126f)), 0.f);
  EXACT(atomic_sum(&in_shared, v(0x1p-140f), v(0x1p-140f)), 0x1p-139f);
#if __CUDA_ARCH__ >= 700
  cuda::atomic_ref<float, cuda::thread_scope_device>(in_global).fetch_add(v(1e-40f));
  EXACT(atomicExch(&in_global, 0.f), 0.f);
#endif
}

__global__ void check(int zero) {
  const Opaque v{zero};
  shifts(v);
  conversions<float>(v);
  conversions<double>(v);
  float values[] = {v(5e9f), v(32.f), v(0.f)};
  EXACT(conversions_in_a_template(values, values[0], -values[0]), INT_MAX);
  constant_conversions(v);
  divisions(v);
  nans(v);
  long_doubles(v);
  missing_returns(v);
  subnormals(v);
  EXPECT(isfinite(float(sqrt(pow(v(3e19f), 2) + std::pow(v(3e19f), v(2))))));
  EXACT(ldexp(1, v(3)), 8.);
}
