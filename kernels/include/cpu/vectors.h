// CUDA's vector types. Sizes and alignments are the GPU's, so that one buffer suits both back ends.
#pragma once

#define BRANCHSTAT_VECTOR4(name, T, alignment) \
  struct alignas(alignment) name {             \
    T x, y, z, w;                              \
  };                                           \
  inline name make_##name(T x, T y, T z, T w) { return {x, y, z, w}; }

// Two or four members are aligned to their whole size, up to 16 bytes; three only to one member.
#define BRANCHSTAT_VECTORS(name, T)                                  \
  struct name##1 {                                                   \
    T x;                                                             \
  };                                                                 \
  struct alignas(2 * sizeof(T)) name##2 {                            \
    T x, y;                                                          \
  };                                                                 \
  struct name##3 {                                                   \
    T x, y, z;                                                       \
  };                                                                 \
  inline name##1 make_##name##1(T x) { return {x}; }                 \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }         \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  BRANCHSTAT_VECTOR4(name##4, T, sizeof(T) < 4 ? 4 * sizeof(T) : 16)

// CUDA 13 names the alignment of its 32-byte vectors.
#define BRANCHSTAT_WIDE_VECTORS(name, T) \
  BRANCHSTAT_VECTORS(name, T)            \
  BRANCHSTAT_VECTOR4(name##4_16a, T, 16) \
  BRANCHSTAT_VECTOR4(name##4_32a, T, 32)

BRANCHSTAT_VECTORS(char, signed char)
BRANCHSTAT_VECTORS(uchar, unsigned char)
BRANCHSTAT_VECTORS(short, short)
BRANCHSTAT_VECTORS(ushort, unsigned short)
BRANCHSTAT_VECTORS(int, int)
BRANCHSTAT_VECTORS(uint, unsigned)
BRANCHSTAT_VECTORS(float, float)
BRANCHSTAT_WIDE_VECTORS(long, long)
BRANCHSTAT_WIDE_VECTORS(ulong, unsigned long)
BRANCHSTAT_WIDE_VECTORS(longlong, long long)
BRANCHSTAT_WIDE_VECTORS(ulonglong, unsigned long long)
BRANCHSTAT_WIDE_VECTORS(double, double)

#undef BRANCHSTAT_WIDE_VECTORS
#undef BRANCHSTAT_VECTORS
#undef BRANCHSTAT_VECTOR4

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};
