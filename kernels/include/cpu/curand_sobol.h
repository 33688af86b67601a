// Sobol's quasi-random sequences, plain and scrambled, in the Gray-code order of Antonov and Saleev.
// Members have cuRAND's names and places, since kernels copy states.
#pragma once

#include "curand_shapes.h"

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
