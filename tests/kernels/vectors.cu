// CUDA's vector types, in one thread with zero = 0. Sizes and alignments are those in CUDA's
// programming guide.
#include <branchstat.cuh>

#include "expect.cuh"

#define LAYOUT(Type, size, alignment) EXPECT(sizeof(Type) == size && alignof(Type) == alignment)

__device__ void layouts() {
  LAYOUT(char1, 1, 1);
  LAYOUT(char2, 2, 2);
  LAYOUT(char3, 3, 1);
  LAYOUT(char4, 4, 4);
  LAYOUT(uchar1, 1, 1);
  LAYOUT(uchar2, 2, 2);
  LAYOUT(uchar3, 3, 1);
  LAYOUT(uchar4, 4, 4);
  LAYOUT(short1, 2, 2);
  LAYOUT(short2, 4, 4);
  LAYOUT(short3, 6, 2);
  LAYOUT(short4, 8, 8);
  LAYOUT(ushort1, 2, 2);
  LAYOUT(ushort2, 4, 4);
  LAYOUT(ushort3, 6, 2);
  LAYOUT(ushort4, 8, 8);
  LAYOUT(int1, 4, 4);
  LAYOUT(int2, 8, 8);
  LAYOUT(int3, 12, 4);
  LAYOUT(int4, 16, 16);
  LAYOUT(uint1, 4, 4);
  LAYOUT(uint2, 8, 8);
  LAYOUT(uint3, 12, 4);
  LAYOUT(uint4, 16, 16);
  LAYOUT(float1, 4, 4);
  LAYOUT(float2, 8, 8);
  LAYOUT(float3, 12, 4);
  LAYOUT(float4, 16, 16);
  LAYOUT(long1, 8, 8);
  LAYOUT(long2, 16, 16);
  LAYOUT(long3, 24, 8);
  LAYOUT(long4, 32, 16);
  LAYOUT(ulong1, 8, 8);
  LAYOUT(ulong2, 16, 16);
  LAYOUT(ulong3, 24, 8);
  LAYOUT(ulong4, 32, 16);
  LAYOUT(longlong1, 8, 8);
  LAYOUT(longlong2, 16, 16);
  LAYOUT(longlong3, 24, 8);
  LAYOUT(longlong4, 32, 16);
  LAYOUT(ulonglong1, 8, 8);
  LAYOUT(ulonglong2, 16, 16);
  LAYOUT(ulonglong3, 24, 8);
  LAYOUT(ulonglong4, 32, 16);
  LAYOUT(double1, 8, 8);
  LAYOUT(double2, 16, 16);
  LAYOUT(double3, 24, 8);
  LAYOUT(double4, 32, 16);
  LAYOUT(dim3, 12, 4);
}

__device__ void members(int zero) {
  EXACT(make_int1(zero + 1).x, 1);
  double2 pair = make_double2(zero + 1, 2);
  EXPECT(pair.x == 1 && pair.y == 2);
  float3 triple = make_float3(zero + 1, 2, 3);
  EXPECT(triple.x == 1 && triple.y == 2 && triple.z == 3);
  uchar4 bytes = make_uchar4(zero + 1, 2, 3, 255);
  EXPECT(bytes.x == 1 && bytes.y == 2 && bytes.z == 3 && bytes.w == 255);
  EXPECT(make_char2(zero - 1, 0).x < 0);
  EXACT(make_ulonglong2(0, ~0ull - zero).y, ULLONG_MAX);

  unsigned word;
  memcpy(&word, &bytes, sizeof word);
  EXACT(word, 0xff030201u);

  dim3 line(zero + 5);
  EXPECT(line.x == 5 && line.y == 1 && line.z == 1);
  uint3 converted = dim3(make_uint3(zero + 2, 3, 4));
  EXPECT(converted.x == 2 && converted.y == 3 && converted.z == 4);
}

__global__ void check(int zero) {
  layouts();
  members(zero);
}
