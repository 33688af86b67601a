// CUDA's integer intrinsics.
#pragma once

#include "casts.h"
#include "vectors.h"

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }

// The position of the offset-th set bit from `base`, counting down for a negative offset; all
// ones where there is none.
inline unsigned __fns(unsigned mask, unsigned base, int offset) {
  if (offset == 0) return base < 32 && (mask >> base & 1) ? base : ~0u;
  int direction = offset > 0 ? 1 : -1;
  for (unsigned bit = base; bit < 32; bit += direction) {
    if ((mask >> bit & 1) && (offset -= direction) == 0) return bit;
  }
  return ~0u;
}

inline unsigned __brev(unsigned x) {
  x = (x & 0x55555555u) << 1 | (x >> 1 & 0x55555555u);
  x = (x & 0x33333333u) << 2 | (x >> 2 & 0x33333333u);
  x = (x & 0x0f0f0f0fu) << 4 | (x >> 4 & 0x0f0f0f0fu);
  return __builtin_bswap32(x);
}
inline unsigned long long __brevll(unsigned long long x) {
  return (unsigned long long)__brev(unsigned(x)) << 32 | __brev(unsigned(x >> 32));
}

inline unsigned short __nv_bswap16(unsigned short x) { return __builtin_bswap16(x); }
inline unsigned __nv_bswap32(unsigned x) { return __builtin_bswap32(x); }
inline unsigned long long __nv_bswap64(unsigned long long x) { return __builtin_bswap64(x); }

inline int __mulhi(int x, int y) { return int((long long)x * y >> 32); }
inline unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
inline long long __mul64hi(long long x, long long y) { return (__int128_t)x * y >> 64; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
  return (__uint128_t)x * y >> 64;
}
inline int __mul24(int x, int y) {
  return int(unsigned(int(unsigned(x) << 8) >> 8) * unsigned(int(unsigned(y) << 8) >> 8));
}
inline unsigned __umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }

inline unsigned __sad(int x, int y, unsigned sum) {
  return sum + (x > y ? unsigned(x) - y : unsigned(y) - x);
}
inline unsigned __usad(unsigned x, unsigned y, unsigned sum) {
  return sum + (x > y ? x - y : y - x);
}

inline int __hadd(int x, int y) { return int(((long long)x + y) >> 1); }
inline int __rhadd(int x, int y) { return int(((long long)x + y + 1) >> 1); }
inline unsigned __uhadd(unsigned x, unsigned y) { return ((unsigned long long)x + y) >> 1; }
inline unsigned __urhadd(unsigned x, unsigned y) { return ((unsigned long long)x + y + 1) >> 1; }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selectors >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return ((unsigned long long)high << 32 | low) << (shift < 32 ? shift : 32) >> 32;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
  return unsigned(((unsigned long long)high << 32 | low) >> (shift < 32 ? shift : 32));
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_lc(low, high, shift & 31);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_rc(low, high, shift & 31);
}

// Dot products of packed bytes and shorts. The sums are unsigned so that they wrap.
#define BRANCHSTAT_DOT_PRODUCTS(Word, Bytes, Shorts)                      \
  inline Word __dp4a(Bytes a, Bytes b, Word sum) {                        \
    return unsigned(sum) + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; \
  }                                                                       \
  inline Word __dp2a_lo(Shorts a, Bytes b, Word sum) {                    \
    return unsigned(sum) + a.x * b.x + a.y * b.y;                         \
  }                                                                       \
  inline Word __dp2a_hi(Shorts a, Bytes b, Word sum) {                    \
    return unsigned(sum) + a.x * b.z + a.y * b.w;                         \
  }                                                                       \
  BRANCHSTAT_PACKED(__dp4a, Word, Bytes, Bytes)                           \
  BRANCHSTAT_PACKED(__dp2a_lo, Word, Shorts, Bytes)                       \
  BRANCHSTAT_PACKED(__dp2a_hi, Word, Shorts, Bytes)
#define BRANCHSTAT_PACKED(name, Word, A, B)                                               \
  inline Word name(Word a, Word b, Word sum) {                                            \
    return name(branchstat::cpu::same_bits<A>(a), branchstat::cpu::same_bits<B>(b), sum); \
  }
BRANCHSTAT_DOT_PRODUCTS(int, char4, short2)
BRANCHSTAT_DOT_PRODUCTS(unsigned, uchar4, ushort2)
#undef BRANCHSTAT_PACKED
#undef BRANCHSTAT_DOT_PRODUCTS
