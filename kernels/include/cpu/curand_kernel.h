// cuRAND's device API for XORWOW, Philox4x32-10 and Sobol. Each distribution consumes the same integers
// as on the GPU. Where the GPU fuses a multiply-add and that changes the result, fma is written out.
#pragma once

#include "curand_philox.h"
#include "curand_shapes.h"
#include "curand_sobol.h"
#include "curand_xorwow.h"
#include "maths.h"
#include "refuse.h"
#include "vectors.h"

namespace branchstat::cpu {

inline double unit_double(unsigned low, unsigned high) {
  return double((long long)high << 21 ^ low) * 0x1p-53 + 0x1p-54;
}

// The Box-Muller transform, in each precision.
inline float2 normal_pair(unsigned radius_bits, unsigned angle_bits) {
  constexpr float angle_step = 0x1p-32f * float(2 * M_PI);
  float radius = sqrtf(-2 * logf(unit_float(radius_bits)));
  float angle = fmaf(float(angle_bits), angle_step, angle_step / 2);
  return {radius * sinf(angle), radius * cosf(angle)};
}

inline double2 normal_pair(uint4 bits) {
  double radius = sqrt(-2 * log(unit_double(bits.x, bits.y))), sine, cosine;
  sincospi(2 * unit_double(bits.z, bits.w), &sine, &cosine);
  return {radius * sine, radius * cosine};
}

inline uint4 four_words(curandStatePhilox4_32_10* state) { return curand4(state); }
inline uint4 four_words(curandStateXORWOW* state) {
  return {curand(state), curand(state), curand(state), curand(state)};  // Braces fix the order.
}

// What a state's spare value is, in cuRAND's numbering.
enum Spare { no_spare, spare_normal, spare_log_normal };

// Values come in pairs, and the second is kept for the next draw of the same kind.
template <class Real, class DrawPair>
inline Real one_of_pair(Spare kind, int& held, Real& spare, DrawPair draw_pair) {
  if (held == kind) {
    held = no_spare;
    return spare;
  }
  auto pair = draw_pair();
  held = kind;
  spare = pair.y;
  return pair.x;
}

}  // namespace branchstat::cpu

#define BRANCHSTAT_DISTRIBUTIONS(State)                                                            \
  inline float curand_uniform(State* state) { return branchstat::cpu::unit_float(curand(state)); } \
  inline float2 curand_normal2(State* state) {                                                     \
    unsigned radius_bits = curand(state);                                                          \
    return branchstat::cpu::normal_pair(radius_bits, curand(state));                               \
  }                                                                                                \
  inline double2 curand_normal2_double(State* state) {                                             \
    return branchstat::cpu::normal_pair(branchstat::cpu::four_words(state));                       \
  }                                                                                                \
  BRANCHSTAT_FROM_NORMAL_PAIRS(State, float, )                                                     \
  BRANCHSTAT_FROM_NORMAL_PAIRS(State, double, _double)

#define BRANCHSTAT_FROM_NORMAL_PAIRS(State, Real, suffix)                               \
  inline Real##2 curand_log_normal2##suffix(State* state, Real mean, Real deviation) {  \
    Real##2 normal = curand_normal2##suffix(state);                                     \
    return {branchstat::cpu::log_normal(normal.x, mean, deviation),                     \
            branchstat::cpu::log_normal(normal.y, mean, deviation)};                    \
  }                                                                                     \
  inline Real curand_normal##suffix(State* state) {                                     \
    return branchstat::cpu::one_of_pair(                                                \
        branchstat::cpu::spare_normal, state->boxmuller_flag##suffix,                   \
        state->boxmuller_extra##suffix, [=] { return curand_normal2##suffix(state); }); \
  }                                                                                     \
  inline Real curand_log_normal##suffix(State* state, Real mean, Real deviation) {      \
    return branchstat::cpu::one_of_pair(                                                \
        branchstat::cpu::spare_log_normal, state->boxmuller_flag##suffix,               \
        state->boxmuller_extra##suffix,                                                 \
        [=] { return curand_log_normal2##suffix(state, mean, deviation); });            \
  }

BRANCHSTAT_DISTRIBUTIONS(curandStateXORWOW)
BRANCHSTAT_DISTRIBUTIONS(curandStatePhilox4_32_10)
#undef BRANCHSTAT_FROM_NORMAL_PAIRS
#undef BRANCHSTAT_DISTRIBUTIONS

inline double curand_uniform_double(curandStateXORWOW* state) {
  unsigned low = curand(state);
  return branchstat::cpu::unit_double(low, curand(state));
}

// cuRAND gives this one only 32 random bits.
inline double curand_uniform_double(curandStatePhilox4_32_10* state) {
  return (curand(state) + 1.0) * 0x1p-32;
}

inline float4 curand_uniform4(curandStatePhilox4_32_10* state) {
  using branchstat::cpu::unit_float;
  uint4 bits = curand4(state);
  return {unit_float(bits.x), unit_float(bits.y), unit_float(bits.z), unit_float(bits.w)};
}

inline double2 curand_uniform2_double(curandStatePhilox4_32_10* state) {
  using branchstat::cpu::unit_double;
  uint4 bits = curand4(state);
  return {unit_double(bits.x, bits.y), unit_double(bits.z, bits.w)};
}

// Only Philox draws four at a time, and four are two pairs.
#define BRANCHSTAT_TWO_PAIRS(Real, name, parameters, draw_pair) \
  inline Real##4 name parameters {                              \
    Real##2 first = draw_pair, second = draw_pair;              \
    return {first.x, first.y, second.x, second.y};              \
  }
BRANCHSTAT_TWO_PAIRS(double, curand_uniform4_double, (curandStatePhilox4_32_10* state),
                     curand_uniform2_double(state))
BRANCHSTAT_TWO_PAIRS(float, curand_normal4, (curandStatePhilox4_32_10* state),
                     curand_normal2(state))
BRANCHSTAT_TWO_PAIRS(double, curand_normal4_double, (curandStatePhilox4_32_10* state),
                     curand_normal2_double(state))
BRANCHSTAT_TWO_PAIRS(float, curand_log_normal4,
                     (curandStatePhilox4_32_10* state, float mean, float deviation),
                     curand_log_normal2(state, mean, deviation))
BRANCHSTAT_TWO_PAIRS(double, curand_log_normal4_double,
                     (curandStatePhilox4_32_10* state, double mean, double deviation),
                     curand_log_normal2_double(state, mean, deviation))
#undef BRANCHSTAT_TWO_PAIRS

#define curandStateMRG32k3a BRANCHSTAT_LACKS(this generator, curandStateMRG32k3a)
#define curandStateMRG32k3a_t BRANCHSTAT_LACKS(this generator, curandStateMRG32k3a_t)
#define curandStateMtgp32 BRANCHSTAT_LACKS(this generator, curandStateMtgp32)
#define curandStateMtgp32_t BRANCHSTAT_LACKS(this generator, curandStateMtgp32_t)

#define curand_poisson BRANCHSTAT_LACKS(this distribution, curand_poisson)
#define curand_poisson4 BRANCHSTAT_LACKS(this distribution, curand_poisson4)
#define curand_discrete BRANCHSTAT_LACKS(this distribution, curand_discrete)
#define curand_discrete4 BRANCHSTAT_LACKS(this distribution, curand_discrete4)
#define curandDiscreteDistribution_t \
  BRANCHSTAT_LACKS(this distribution, curandDiscreteDistribution_t)
