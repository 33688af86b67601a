// XORWOW (Marsaglia, "Xorshift RNGs"), seeded as cuRAND seeds it. Members have cuRAND's names and
// places, since kernels copy states.
#pragma once

struct curandStateXORWOW {
  unsigned d;     // A Weyl sequence, added to the output.
  unsigned v[5];  // The last five words of the xorshift sequence.
  int boxmuller_flag, boxmuller_flag_double;
  float boxmuller_extra;
  double boxmuller_extra_double;
};
using curandStateXORWOW_t = curandStateXORWOW;
using curandState_t = curandStateXORWOW;
using curandState = curandStateXORWOW;

namespace branchstat::cpu::xorwow {

constexpr unsigned weyl_step = 362437;
constexpr int log2_subsequence_length = 67;
// For fewer draws than this, stepping is as fast as jumping.
constexpr unsigned shortest_jump = 256;

// By value, so that a caller's state can stay in registers.
struct Window {
  unsigned words[5];
};

inline unsigned next_word(unsigned oldest, unsigned newest) {
  unsigned mixed = oldest ^ oldest >> 2;
  return (mixed ^ mixed << 1 ^ newest) ^ newest << 4;
}

inline Window step(Window window) {
  const unsigned* w = window.words;
  return {{w[1], w[2], w[3], w[4], next_word(w[0], w[4])}};
}

// Jumps follow Haramoto, Matsumoto, Nishimura, Panneton and L'Ecuyer, "Efficient jump ahead for
// F2-linear random number generators". One step is a linear map T on 160 bits. Its characteristic
// polynomial P has P(T) = 0, so n steps are the polynomial x^n mod P, evaluated at T.
struct Jumps {
  // P without its x^160, lowest word first. Berlekamp-Massey on one output bit gives it.
  static constexpr unsigned p[5] = {0x00060001, 0x08610030, 0x00062121, 0x0f3c0035, 0x00000f0e};
  // Row k is x^(2^k) mod P, which is the square of the row before.
  unsigned rows[log2_subsequence_length + 64][5] = {{2}};

  [[gnu::cold, gnu::noinline]] Jumps() {
    for (int k = 1; k < log2_subsequence_length + 64; ++k) {
      const unsigned* const root = rows[k - 1];
      unsigned* const square = rows[k];
      // Horner's rule: multiply by x modulo P, and add the root if it has this term.
      for (int term = 159; term >= 0; --term) {
        const bool overflows = square[4] >> 31, has_term = root[term / 32] >> term % 32 & 1;
        for (int i = 4; i >= 0; --i) {
          const unsigned shifted = square[i] << 1 | (i ? square[i - 1] >> 31 : 0);
          square[i] = shifted ^ overflows * p[i] ^ has_term * root[i];
        }
      }
    }
  }
};

// Advances by 2^power steps: the sum of the next 160 windows that the jump polynomial selects.
inline Window jump(Window window, int power) {
  static const Jumps jumps;
  unsigned sequence[160 + 4];
  for (int i = 0; i < 4; ++i) sequence[i] = window.words[i];
  for (int i = 4; i < 160 + 4; ++i) {
    sequence[i] = window.words[4];
    window = step(window);
  }
  Window sum = {};
  for (int part = 0; part < 5; ++part) {
    for (unsigned terms = jumps.rows[power][part]; terms; terms &= terms - 1) {
      const unsigned* selected = sequence + 32 * part + __builtin_ctz(terms);
      for (int i = 0; i < 5; ++i) sum.words[i] ^= selected[i];
    }
  }
  return sum;
}

__attribute__((noinline)) inline Window skip(Window window, unsigned long long subsequences,
                                             unsigned long long draws) {
  for (; subsequences; subsequences &= subsequences - 1) {
    window = jump(window, log2_subsequence_length + __builtin_ctzll(subsequences));
  }
  for (; draws % shortest_jump; --draws) window = step(window);
  for (; draws; draws &= draws - 1) window = jump(window, __builtin_ctzll(draws));
  return window;
}

// Threads start in order and mostly take consecutive subsequences of one seed, so going on from
// the previous start costs one jump, where starting afresh costs one for each set bit.
__attribute__((noinline)) inline Window start(unsigned long long seed, Window seeded,
                                              unsigned long long subsequence,
                                              unsigned long long offset) {
  static thread_local struct {
    bool known;
    unsigned long long seed, subsequence, offset;
    Window window;
  } previous;
  bool go_on = previous.known && previous.seed == seed && previous.offset == offset &&
               previous.subsequence <= subsequence;
  Window window = go_on ? skip(previous.window, subsequence - previous.subsequence, 0)
                        : skip(seeded, subsequence, offset);
  previous = {true, seed, subsequence, offset, window};
  return window;
}

inline Window window_of(const curandStateXORWOW* state) {
  return {{state->v[0], state->v[1], state->v[2], state->v[3], state->v[4]}};
}

inline void store(Window window, curandStateXORWOW* state) {
  for (int i = 0; i < 5; ++i) state->v[i] = window.words[i];
}

}  // namespace branchstat::cpu::xorwow

inline void skipahead(unsigned long long draws, curandStateXORWOW* state) {
  namespace xorwow = branchstat::cpu::xorwow;
  xorwow::store(xorwow::skip(xorwow::window_of(state), 0, draws), state);
  state->d += xorwow::weyl_step * unsigned(draws);
}

// A subsequence is a whole number of the Weyl sequence's periods, so `d` stays.
inline void skipahead_sequence(unsigned long long subsequences, curandStateXORWOW* state) {
  namespace xorwow = branchstat::cpu::xorwow;
  xorwow::store(xorwow::skip(xorwow::window_of(state), subsequences, 0), state);
}

inline void curand_init(unsigned long long seed, unsigned long long subsequence,
                        unsigned long long offset, curandStateXORWOW* state) {
  namespace xorwow = branchstat::cpu::xorwow;
  // Each half of the seed is scrambled, then mixed into Marsaglia's starting values.
  unsigned low = (unsigned(seed) ^ 0xaad26b49u) * 1099087573u;
  unsigned high = (unsigned(seed >> 32) ^ 0xf7dcefddu) * 2591861531u;
  xorwow::Window seeded = {
      {123456789u + low, 362436069u ^ low, 521288629u + high, 88675123u ^ high, 5783321u + low}};
  *state = {};
  state->d = 6615241u + low + high + xorwow::weyl_step * unsigned(offset);
  xorwow::store(xorwow::start(seed, seeded, subsequence, offset), state);
}

inline unsigned curand(curandStateXORWOW* state) {
  namespace xorwow = branchstat::cpu::xorwow;
  xorwow::store(xorwow::step(xorwow::window_of(state)), state);
  state->d += xorwow::weyl_step;
  return state->v[4] + state->d;
}
