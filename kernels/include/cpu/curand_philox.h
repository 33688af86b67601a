// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3"),
// seeded as cuRAND seeds it. Members have cuRAND's names and places, since kernels copy states.
#pragma once

#include "vectors.h"

struct curandStatePhilox4_32_10 {
  uint4 ctr;  // x and y count blocks of four words; z and w are the subsequence.
  uint4 output;
  uint2 key;
  unsigned STATE;  // Which word of `output` is next.
  int boxmuller_flag, boxmuller_flag_double;
  float boxmuller_extra;
  double boxmuller_extra_double;
};
using curandStatePhilox4_32_10_t = curandStatePhilox4_32_10;

inline uint4 curand_Philox4x32_10(uint4 counter, uint2 key) {
  for (int round = 0; round < 10; ++round) {
    unsigned long long first = 0xd2511f53ull * counter.x, second = 0xcd9e8d57ull * counter.z;
    counter = {unsigned(second >> 32) ^ counter.y ^ key.x, unsigned(second),
               unsigned(first >> 32) ^ counter.w ^ key.y, unsigned(first)};
    key = {key.x + 0x9e3779b9u, key.y + 0xbb67ae85u};
  }
  return counter;
}

namespace branchstat::cpu {

inline void advance_philox(curandStatePhilox4_32_10* state, unsigned long long subsequences,
                           unsigned long long blocks) {
  const uint4 old = state->ctr;
  unsigned long long low = ((unsigned long long)old.y << 32 | old.x) + blocks;
  unsigned long long high = ((unsigned long long)old.w << 32 | old.z) + subsequences;
  high += low < blocks;
  state->ctr = {unsigned(low), unsigned(low >> 32), unsigned(high), unsigned(high >> 32)};
  state->output = curand_Philox4x32_10(state->ctr, state->key);
}

}  // namespace branchstat::cpu

inline void skipahead(unsigned long long draws, curandStatePhilox4_32_10* state) {
  unsigned word = state->STATE + draws % 4;
  state->STATE = word % 4;
  branchstat::cpu::advance_philox(state, 0, draws / 4 + word / 4);
}

inline void skipahead_sequence(unsigned long long subsequences, curandStatePhilox4_32_10* state) {
  branchstat::cpu::advance_philox(state, subsequences, 0);
}

inline void curand_init(unsigned long long seed, unsigned long long subsequence,
                        unsigned long long offset, curandStatePhilox4_32_10* state) {
  *state = {};
  state->key = {unsigned(seed), unsigned(seed >> 32)};
  state->STATE = offset % 4;
  branchstat::cpu::advance_philox(state, subsequence, offset / 4);
}

inline unsigned curand(curandStatePhilox4_32_10* state) {
  const uint4 block = state->output;
  unsigned word = state->STATE;
  state->STATE = (word + 1) % 4;
  if (word == 3) branchstat::cpu::advance_philox(state, 0, 1);
  return word == 0 ? block.x : word == 1 ? block.y : word == 2 ? block.z : block.w;
}

inline uint4 curand4(curandStatePhilox4_32_10* state) {
  const uint4 old = state->output;
  branchstat::cpu::advance_philox(state, 0, 1);
  const uint4 next = state->output;
  switch (state->STATE) {
    case 1: return {old.y, old.z, old.w, next.x};
    case 2: return {old.z, old.w, next.x, next.y};
    case 3: return {old.w, next.x, next.y, next.z};
    default: return old;
  }
}
