// What kernels use from the C headers, which NVRTC lacks. This one file stands in for all of them
// and goes in front of every source. Types and limits are those of 64-bit Linux, as on the CPU.
//
// NVRTC itself declares size_t, ptrdiff_t, NULL, assert, printf, malloc, free, memcpy, memset and
// the float and double maths functions.

// A guard, since `#pragma once` would treat each name that this is served under as another file.
#ifndef BRANCHSTAT_NVRTC_STANDARD_H
#define BRANCHSTAT_NVRTC_STANDARD_H

// nvcc takes GNU's spellings, and NVRTC does not.
#define __asm__ asm
#define __volatile__ volatile

// libcu++ declares the same types, some of them as `long long`, so where it is used its own stand.
#ifdef BRANCHSTAT_LIBCU
#include <cuda/std/cfloat>
#include <cuda/std/climits>
#include <cuda/std/cstdint>
#define BRANCHSTAT_TYPEDEF(T, name) using ::cuda::std::name;
#else
#define BRANCHSTAT_TYPEDEF(T, name) typedef T name;
#endif

#define BRANCHSTAT_INTEGER(name, T) \
  BRANCHSTAT_TYPEDEF(signed T, name) \
  BRANCHSTAT_TYPEDEF(unsigned T, u##name) \
  namespace std {                   \
  using ::name;                     \
  using ::u##name;                  \
  }
BRANCHSTAT_INTEGER(int8_t, char)
BRANCHSTAT_INTEGER(int16_t, short)
BRANCHSTAT_INTEGER(int32_t, int)
BRANCHSTAT_INTEGER(int64_t, long)
BRANCHSTAT_INTEGER(int_least8_t, char)
BRANCHSTAT_INTEGER(int_least16_t, short)
BRANCHSTAT_INTEGER(int_least32_t, int)
BRANCHSTAT_INTEGER(int_least64_t, long)
BRANCHSTAT_INTEGER(int_fast8_t, char)
BRANCHSTAT_INTEGER(int_fast16_t, long)
BRANCHSTAT_INTEGER(int_fast32_t, long)
BRANCHSTAT_INTEGER(int_fast64_t, long)
BRANCHSTAT_INTEGER(intptr_t, long)
BRANCHSTAT_INTEGER(intmax_t, long)
#undef BRANCHSTAT_INTEGER
#undef BRANCHSTAT_TYPEDEF

#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)
#define CUDART_VERSION CUDA_VERSION

// Files ask which system they are on, and some refuse to compile for one that they do not know.
#define __linux 1
#define __linux__ 1
#define __unix__ 1

// C++17 dropped this keyword, and nvcc still takes it.
#define register

// The driver API's names for what kernels take.
typedef unsigned long long CUdeviceptr, CUtexObject, CUsurfObject;

// glibc's <stdlib.h> brings these, and much CUDA code relies on it.
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef long ssize_t;

// The headers of CUDA 13 expect these from cuda_runtime.h, and NVRTC 12 lacks them.
#ifndef __NV_SILENCE_DEPRECATION_BEGIN
#define __NV_SILENCE_DEPRECATION_BEGIN
#define __NV_SILENCE_DEPRECATION_END
#endif

#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))

#define CHAR_BIT 8
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#define CHAR_MIN (char(-1) < 0 ? SCHAR_MIN : 0)
#define CHAR_MAX (char(-1) < 0 ? SCHAR_MAX : UCHAR_MAX)
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MIN (-INT_MAX - 1)
#define INT_MAX 2147483647
#define UINT_MAX 4294967295U
#define LONG_MIN (-LONG_MAX - 1)
#define LONG_MAX 9223372036854775807L
#define ULONG_MAX 18446744073709551615UL
#define LLONG_MIN (-LLONG_MAX - 1)
#define LLONG_MAX 9223372036854775807LL
#define ULLONG_MAX 18446744073709551615ULL
#define RAND_MAX INT_MAX

#define INT8_MIN SCHAR_MIN
#define INT8_MAX SCHAR_MAX
#define UINT8_MAX UCHAR_MAX
#define INT16_MIN SHRT_MIN
#define INT16_MAX SHRT_MAX
#define UINT16_MAX USHRT_MAX
#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define INT64_MIN LONG_MIN
#define INT64_MAX LONG_MAX
#define UINT64_MAX ULONG_MAX
#define INTPTR_MIN LONG_MIN
#define INTPTR_MAX LONG_MAX
#define UINTPTR_MAX ULONG_MAX
#define INTMAX_MIN LONG_MIN
#define INTMAX_MAX LONG_MAX
#define UINTMAX_MAX ULONG_MAX
#define PTRDIFF_MIN LONG_MIN
#define PTRDIFF_MAX LONG_MAX
#define SIZE_MAX ULONG_MAX

#define INT8_C(value) value
#define INT16_C(value) value
#define INT32_C(value) value
#define INT64_C(value) value##L
#define UINT8_C(value) value
#define UINT16_C(value) value
#define UINT32_C(value) value##U
#define UINT64_C(value) value##UL

#define FLT_RADIX 2
#define FLT_MANT_DIG 24
#define FLT_DIG 6
#define FLT_DECIMAL_DIG 9
#define FLT_MIN_EXP (-125)
#define FLT_MAX_EXP 128
#define FLT_MIN_10_EXP (-37)
#define FLT_MAX_10_EXP 38
#define FLT_EPSILON 0x1p-23f
#define FLT_TRUE_MIN 0x1p-149f
#define FLT_MIN 0x1p-126f
#define FLT_MAX 0x1.fffffep127f
#define DBL_MANT_DIG 53
#define DBL_DIG 15
#define DBL_DECIMAL_DIG 17
#define DBL_MIN_EXP (-1021)
#define DBL_MAX_EXP 1024
#define DBL_MIN_10_EXP (-307)
#define DBL_MAX_10_EXP 308
#define DBL_EPSILON 0x1p-52
#define DBL_TRUE_MIN 0x1p-1074
#define DBL_MIN 0x1p-1022
#define DBL_MAX 0x1.fffffffffffffp1023

// Spelt as glibc spells them, since files often define them again.
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

namespace branchstat::nvrtc {

// Division is the only way to these in a constant expression under NVRTC 12.0.
#pragma nv_diagnostic push
#pragma nv_diag_suppress 39, 222
constexpr float infinity = 1.f / 0.f;
constexpr float not_a_number = 0.f / 0.f;
#pragma nv_diagnostic pop

// Promoted<T>::Type is double for an arithmetic T, and otherwise absent.
template <class T>
struct Promoted {};
#define BRANCHSTAT_PROMOTED(T) \
  template <>                  \
  struct Promoted<T> {         \
    typedef double Type;       \
  };
#define BRANCHSTAT_PROMOTED_SIGNS(T) BRANCHSTAT_PROMOTED(signed T) BRANCHSTAT_PROMOTED(unsigned T)
BRANCHSTAT_PROMOTED(bool)
BRANCHSTAT_PROMOTED(char)
BRANCHSTAT_PROMOTED(float)
BRANCHSTAT_PROMOTED(double)
BRANCHSTAT_PROMOTED_SIGNS(char)
BRANCHSTAT_PROMOTED_SIGNS(short)
BRANCHSTAT_PROMOTED_SIGNS(int)
BRANCHSTAT_PROMOTED_SIGNS(long)
BRANCHSTAT_PROMOTED_SIGNS(long long)
#undef BRANCHSTAT_PROMOTED_SIGNS
#undef BRANCHSTAT_PROMOTED

template <class T>
using Double = typename Promoted<T>::Type;

}  // namespace branchstat::nvrtc

#define INFINITY (+::branchstat::nvrtc::infinity)
#define NAN (+::branchstat::nvrtc::not_a_number)
#define HUGE_VALF INFINITY
#define HUGE_VAL double(INFINITY)

#define FP_NAN 0
#define FP_INFINITE 1
#define FP_ZERO 2
#define FP_SUBNORMAL 3
#define FP_NORMAL 4

#define BRANCHSTAT_CLASSIFY(Real, least_normal)                                  \
  __host__ __device__ inline int fpclassify(Real x) {                            \
    if (!isfinite(x)) return isnan(x) ? FP_NAN : FP_INFINITE;                    \
    return x == 0 ? FP_ZERO : fabs(x) < least_normal ? FP_SUBNORMAL : FP_NORMAL; \
  }                                                                              \
  __host__ __device__ inline bool isnormal(Real x) { return fpclassify(x) == FP_NORMAL; }
BRANCHSTAT_CLASSIFY(float, FLT_MIN)
BRANCHSTAT_CLASSIFY(double, DBL_MIN)
#undef BRANCHSTAT_CLASSIFY

// Standard C++ computes in double when arguments are integers or of mixed types. Without these
// overloads NVRTC finds sqrt(2) ambiguous, and computes fmax(1.f, 2) in another type than nvcc.
#define BRANCHSTAT_STD(name) \
  namespace std {            \
  using ::name;              \
  }
#define BRANCHSTAT_STD_F(name) BRANCHSTAT_STD(name) BRANCHSTAT_STD(name##f)
#define BRANCHSTAT_PROMOTE_1(name)                         \
  template <class A, class = branchstat::nvrtc::Double<A>> \
  __host__ __device__ inline auto name(A a) {              \
    return name(double(a));                                \
  }
#define BRANCHSTAT_CLASS(name) BRANCHSTAT_PROMOTE_1(name) BRANCHSTAT_STD(name)
#define BRANCHSTAT_UNARY(name) BRANCHSTAT_PROMOTE_1(name) BRANCHSTAT_STD_F(name)
#define BRANCHSTAT_BINARY(name)                                            \
  template <class A, class B, class = branchstat::nvrtc::Double<A>>        \
  __host__ __device__ inline branchstat::nvrtc::Double<B> name(A a, B b) { \
    return name(double(a), double(b));                                     \
  }                                                                        \
  BRANCHSTAT_STD_F(name)

template <class A, class B, class C, class = branchstat::nvrtc::Double<A>,
          class = branchstat::nvrtc::Double<B>>
__host__ __device__ inline branchstat::nvrtc::Double<C> fma(A a, B b, C c) {
  return fma(double(a), double(b), double(c));
}

// These take one real number, and then an exponent or a pointer.
#define BRANCHSTAT_PROMOTE_FIRST(name, Second)                             \
  template <class A>                                                       \
  __host__ __device__ inline branchstat::nvrtc::Double<A> name(A a, Second b) { \
    return name(double(a), b);                                             \
  }
BRANCHSTAT_PROMOTE_FIRST(frexp, int*)
BRANCHSTAT_PROMOTE_FIRST(ldexp, int)
BRANCHSTAT_PROMOTE_FIRST(scalbln, long)
BRANCHSTAT_PROMOTE_FIRST(scalbn, int)
#undef BRANCHSTAT_PROMOTE_FIRST

template <class A, class B, class = branchstat::nvrtc::Double<A>>
__host__ __device__ inline branchstat::nvrtc::Double<B> remquo(A a, B b, int* quotient) {
  return remquo(double(a), double(b), quotient);
}

BRANCHSTAT_UNARY(acos) BRANCHSTAT_UNARY(acosh) BRANCHSTAT_UNARY(asin) BRANCHSTAT_UNARY(asinh)
BRANCHSTAT_UNARY(atan) BRANCHSTAT_UNARY(atanh) BRANCHSTAT_UNARY(cbrt) BRANCHSTAT_UNARY(ceil)
BRANCHSTAT_UNARY(cos) BRANCHSTAT_UNARY(cosh) BRANCHSTAT_UNARY(erf) BRANCHSTAT_UNARY(erfc)
BRANCHSTAT_UNARY(exp) BRANCHSTAT_UNARY(exp2) BRANCHSTAT_UNARY(expm1) BRANCHSTAT_UNARY(fabs)
BRANCHSTAT_UNARY(floor) BRANCHSTAT_UNARY(ilogb) BRANCHSTAT_UNARY(lgamma) BRANCHSTAT_UNARY(llrint)
BRANCHSTAT_UNARY(llround) BRANCHSTAT_UNARY(log) BRANCHSTAT_UNARY(log10) BRANCHSTAT_UNARY(log1p)
BRANCHSTAT_UNARY(log2) BRANCHSTAT_UNARY(logb) BRANCHSTAT_UNARY(lrint) BRANCHSTAT_UNARY(lround)
BRANCHSTAT_UNARY(nearbyint) BRANCHSTAT_UNARY(rint) BRANCHSTAT_UNARY(round) BRANCHSTAT_UNARY(sin)
BRANCHSTAT_UNARY(sinh) BRANCHSTAT_UNARY(sqrt) BRANCHSTAT_UNARY(tan) BRANCHSTAT_UNARY(tanh)
BRANCHSTAT_UNARY(tgamma) BRANCHSTAT_UNARY(trunc)

BRANCHSTAT_BINARY(atan2) BRANCHSTAT_BINARY(copysign) BRANCHSTAT_BINARY(fdim)
BRANCHSTAT_BINARY(fmax) BRANCHSTAT_BINARY(fmin) BRANCHSTAT_BINARY(fmod) BRANCHSTAT_BINARY(hypot)
BRANCHSTAT_BINARY(nextafter) BRANCHSTAT_STD(powf) BRANCHSTAT_BINARY(remainder)

BRANCHSTAT_CLASS(fpclassify) BRANCHSTAT_CLASS(isfinite) BRANCHSTAT_CLASS(isinf)
BRANCHSTAT_CLASS(isnan) BRANCHSTAT_CLASS(isnormal) BRANCHSTAT_CLASS(signbit)

BRANCHSTAT_STD_F(fma) BRANCHSTAT_STD_F(frexp) BRANCHSTAT_STD_F(ldexp) BRANCHSTAT_STD_F(modf)
BRANCHSTAT_STD_F(nan) BRANCHSTAT_STD_F(remquo) BRANCHSTAT_STD_F(scalbln) BRANCHSTAT_STD_F(scalbn)

BRANCHSTAT_STD(abs) BRANCHSTAT_STD(labs) BRANCHSTAT_STD(llabs) BRANCHSTAT_STD(size_t)
BRANCHSTAT_STD(ptrdiff_t) BRANCHSTAT_STD(printf) BRANCHSTAT_STD(malloc) BRANCHSTAT_STD(free)
BRANCHSTAT_STD(memcpy) BRANCHSTAT_STD(memset)

namespace std {
typedef decltype(nullptr) nullptr_t;
}

// Under nvcc pow(x, n) is a double for any integer n. NVRTC's own overload keeps a float, and that
// of 12.0 calls a function that it lacks. Only another name gets past them.
template <class A, class B, class = branchstat::nvrtc::Double<A>>
__host__ __device__ inline branchstat::nvrtc::Double<B> branchstat_pow(A x, B y) {
  return pow(double(x), double(y));
}
__host__ __device__ inline float branchstat_pow(float x, float y) { return powf(x, y); }
__host__ __device__ inline double branchstat_pow(double x, double y) { return pow(x, y); }
BRANCHSTAT_STD(branchstat_pow)
#define pow branchstat_pow

#undef BRANCHSTAT_BINARY
#undef BRANCHSTAT_UNARY
#undef BRANCHSTAT_CLASS
#undef BRANCHSTAT_PROMOTE_1
#undef BRANCHSTAT_STD_F
#undef BRANCHSTAT_STD

#endif
