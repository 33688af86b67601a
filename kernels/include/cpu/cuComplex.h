// CUDA's complex numbers.
#pragma once

#include "cuda_on_cpu.h"

#define BRANCHSTAT_COMPLEX(Complex, Real, f)                                                     \
  typedef Real##2 Complex;                                                                       \
  inline Complex make_##Complex(Real real, Real imaginary) { return {real, imaginary}; }         \
  inline Real cuCreal##f(Complex z) { return z.x; }                                              \
  inline Real cuCimag##f(Complex z) { return z.y; }                                              \
  inline Real cuCabs##f(Complex z) { return hypot##f(z.x, z.y); }                                \
  inline Complex cuConj##f(Complex z) { return {z.x, -z.y}; }                                    \
  inline Complex cuCadd##f(Complex a, Complex b) { return {a.x + b.x, a.y + b.y}; }              \
  inline Complex cuCsub##f(Complex a, Complex b) { return {a.x - b.x, a.y - b.y}; }              \
  inline Complex cuCmul##f(Complex a, Complex b) {                                               \
    return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};                                       \
  }                                                                                              \
  inline Complex cuCfma##f(Complex a, Complex b, Complex c) {                                    \
    return cuCadd##f(cuCmul##f(a, b), c);                                                        \
  }                                                                                              \
  /* Scaled first, so that squaring the divisor does not overflow. */                            \
  inline Complex cuCdiv##f(Complex a, Complex b) {                                               \
    const Real scale = 1 / (fabs##f(b.x) + fabs##f(b.y));                                        \
    a = {a.x * scale, a.y * scale}, b = {b.x * scale, b.y * scale};                              \
    const Complex product = cuCmul##f(a, cuConj##f(b));                                          \
    const Real inverse = 1 / (b.x * b.x + b.y * b.y);                                            \
    return {product.x * inverse, product.y * inverse};                                           \
  }
BRANCHSTAT_COMPLEX(cuFloatComplex, float, f)
BRANCHSTAT_COMPLEX(cuDoubleComplex, double, )
#undef BRANCHSTAT_COMPLEX

typedef cuFloatComplex cuComplex;
inline cuComplex make_cuComplex(float real, float imaginary) { return {real, imaginary}; }
inline cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex z) { return {z.x, z.y}; }
inline cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex z) { return {float(z.x), float(z.y)}; }
