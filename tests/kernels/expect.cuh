// Expectations as probes: each is named by its own text, and hits when it is wrong.
#pragma once

#include <branchstat.cuh>

template <class A, class B>
constexpr bool same_type = false;
template <class T>
constexpr bool same_type<T, T> = true;

// Hides a value from the compiler, which cannot know that `zero` is 0. It keeps a zero's sign.
struct Opaque {
  int zero;
  __device__ float operator()(float x) const { return __int_as_float(__float_as_int(x) ^ zero); }
  __device__ double operator()(double x) const {
    return __longlong_as_double(__double_as_longlong(x) ^ zero);
  }
  template <class Integer>
  __device__ Integer operator()(Integer x) const {
    return x ^ zero;
  }
};

// Equal in type and value. NaN matches NaN, and the two zeros differ.
template <class T>
__device__ bool identical(T got, T expected) {
  if (expected != expected) return got != got;
  return got == expected && !signbit(double(got)) == !signbit(double(expected));
}

// Within the largest error that CUDA documents for any of the functions tested.
template <class Real>
__device__ bool nearly(Real got, Real expected) {
  double epsilon = sizeof(Real) == sizeof(float) ? FLT_EPSILON : DBL_EPSILON;
  return fabs(double(got) / expected - 1) <= 12 * epsilon;
}

#define EXPECT(...) COUNT_IF(#__VA_ARGS__, !(__VA_ARGS__))
#define EXACT(got, expected) COUNT_IF(#got " is " #expected, !identical(got, expected))
#define NEAR(got, expected) COUNT_IF(#got " is near " #expected, !nearly(got, expected))
#define WITHIN(got, expected, error) \
  COUNT_IF(#got " is near " #expected, !(fabs(double(got) - (expected)) <= (error)))
