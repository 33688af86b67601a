// cuRAND's device API for XORWOW, Philox4x32-10 and Sobol. Each distribution consumes the same integers
// as on the GPU. Where the GPU fuses a multiply-add and that changes the result, fma is written out.
#pragma once

#include "curand_philox.h"
#include "curand_xorwow.h"
#include "maths.h"
#include "vectors.h"

namespace branchstat::cpu {

// In (0, 1].
inline float unit_float(unsigned bits) { return float(bits) * 0x1p-32f + 0x1p-33f; }

template <class Real>
inline Real log_normal(Real normal, Real mean, Real deviation) {
  return exp(fma(deviation, normal, mean));
}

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

// Sobol's quasi-random sequences, plain and scrambled, in the Gray-code order of Antonov and Saleev.
// Members have cuRAND's names and places, since kernels copy states.
using curandDirectionVectors32_t = unsigned[32];
using curandDirectionVectors64_t = unsigned long long[64];

namespace branchstat::cpu {

template <class Word>
struct Sobol {
  // The position, the point there, and the scrambling constant.
  Word i, x, c;
  Word direction_vectors[8 * sizeof(Word)];

  void start(const Word* directions, Word scramble, Word position) {
    memcpy(direction_vectors, directions, sizeof direction_vectors);
    c = scramble, go_to(position);
  }

  void go_to(Word position) {
    i = position, x = c;
    for (Word gray = i ^ i >> 1; gray; gray &= gray - 1) x ^= direction_vectors[__builtin_ctzll(gray)];
  }

  Word next() {
    const Word point = x;
    // The top bit makes the last position lead back to the first.
    x ^= direction_vectors[__builtin_ctzll(~i++ | Word(1) << (8 * sizeof(Word) - 1))];
    return point;
  }

  // The inverse of the normal distribution, at the middle of the step that the leading `bits` name.
  // The upper half is mirrored, so that its tail keeps its precision.
  template <class Real>
  Real normal(int bits) {
    const unsigned long long step = next() >> (8 * sizeof(Word) - bits), half = 1ull << (bits - 1);
    const Real lower = (Real(step > half ? 2 * half - 1 - step : step) + Real(0.5)) / half / 2;
    return step > half ? -normcdfinv(lower) : normcdfinv(lower);
  }
};

}  // namespace branchstat::cpu

#define BRANCHSTAT_SOBOL(State, Word, double_bits, unit_double)                                     \
  struct State : branchstat::cpu::Sobol<Word> {};                                                   \
  using State##_t = State;                                                                          \
  inline Word curand(State* state) { return state->next(); }                                        \
  inline void skipahead(Word draws, State* state) { state->go_to(state->i + draws); }               \
  inline float curand_uniform(State* state) {                                                       \
    return branchstat::cpu::unit_float(state->next() >> (8 * sizeof(Word) - 32));                   \
  }                                                                                                 \
  inline double curand_uniform_double(State* state) { return unit_double; }                         \
  inline float curand_normal(State* state) { return state->normal<float>(32); }                     \
  inline double curand_normal_double(State* state) { return state->normal<double>(double_bits); }   \
  inline float curand_log_normal(State* state, float mean, float deviation) {                       \
    return branchstat::cpu::log_normal(curand_normal(state), mean, deviation);                      \
  }                                                                                                 \
  inline double curand_log_normal_double(State* state, double mean, double deviation) {             \
    return branchstat::cpu::log_normal(curand_normal_double(state), mean, deviation);               \
  }
#define BRANCHSTAT_SOBOLS(bits, Word, ...)                                                          \
  BRANCHSTAT_SOBOL(curandStateSobol##bits, Word, __VA_ARGS__)                                       \
  BRANCHSTAT_SOBOL(curandStateScrambledSobol##bits, Word, __VA_ARGS__)                              \
  inline void curand_init(Word* directions, Word offset, curandStateSobol##bits* state) {           \
    state->start(directions, 0, offset);                                                            \
  }                                                                                                 \
  inline void curand_init(Word* directions, Word scramble, Word offset,                             \
                          curandStateScrambledSobol##bits* state) {                                 \
    state->start(directions, scramble, offset);                                                     \
  }
BRANCHSTAT_SOBOLS(32, unsigned, 32, (state->next() + 1.0) * 0x1p-32)
BRANCHSTAT_SOBOLS(64, unsigned long long, 53, (state->next() >> 11) * 0x1p-53 + 0x1p-54)
#undef BRANCHSTAT_SOBOLS
#undef BRANCHSTAT_SOBOL
