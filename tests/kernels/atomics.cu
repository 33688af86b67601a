// CUDA's atomics: what each returns and stores, and that none loses an update.
#include <branchstat.cuh>

#include "expect.cuh"

// Atomics need global or shared memory.
template <class T>
__device__ T cell;

// With `before` in a cell of type T, the operation returns `before` and leaves `after`.
#define ATOMIC(T, before, after, operation, ...)                \
  cell<T> = (T)(before) + (T)zero;                              \
  COUNT_IF(#operation "(" #T " " #before ", " #__VA_ARGS__ ")", \
           operation(&cell<T>, __VA_ARGS__) != (T)(before) || cell<T> != (T)(after))

using u64 = unsigned long long;

// One thread, with zero = 0.
__global__ void check(int zero) {
  ATOMIC(int, 5, 2, atomicAdd, -3);
  ATOMIC(unsigned, UINT_MAX, 1, atomicAdd, 2);
  ATOMIC(u64, UINT_MAX, 1ull << 32, atomicAdd, 1);
  ATOMIC(float, 1.5, 3.5, atomicAdd, 2);
  ATOMIC(int, 5, -2, atomicSub, 7);
  ATOMIC(unsigned, 0, UINT_MAX, atomicSub, 1);

  ATOMIC(int, 1, -2, atomicExch, -2);
  ATOMIC(unsigned, 1, 2, atomicExch, 2);
  ATOMIC(u64, 1, 1ull << 40, atomicExch, 1ull << 40);
  ATOMIC(float, 1, 0.5, atomicExch, 0.5);

  ATOMIC(int, 1, -1, atomicMin, -1);
  ATOMIC(int, 1, 1, atomicMax, -1);
  ATOMIC(unsigned, 1, 1, atomicMin, UINT_MAX);
  ATOMIC(unsigned, 1, UINT_MAX, atomicMax, UINT_MAX);
  ATOMIC(long long, 1, -1, atomicMin, -1);
  ATOMIC(long long, 1, 1, atomicMax, -1);
  ATOMIC(u64, 1, 1, atomicMin, ULLONG_MAX);
  ATOMIC(u64, 1, ULLONG_MAX, atomicMax, ULLONG_MAX);

  ATOMIC(unsigned, 3, 4, atomicInc, 4);
  ATOMIC(unsigned, 4, 0, atomicInc, 4);
  ATOMIC(unsigned, 9, 0, atomicInc, 4);
  ATOMIC(unsigned, 4, 3, atomicDec, 4);
  ATOMIC(unsigned, 0, 4, atomicDec, 4);
  ATOMIC(unsigned, 9, 4, atomicDec, 4);

  ATOMIC(int, 12, 8, atomicAnd, 10);
  ATOMIC(unsigned, 12, 14, atomicOr, 10);
  ATOMIC(long long, 12, 6, atomicXor, 10);
  ATOMIC(u64, 12, 12 + (1ull << 40), atomicOr, 1ull << 40);

  ATOMIC(int, 1, 2, atomicCAS, 1, 2);
  ATOMIC(int, 1, 1, atomicCAS, 3, 2);
  ATOMIC(unsigned, 1, 2, atomicCAS, 1, 2);
  ATOMIC(u64, 1, 1, atomicCAS, 1 + (1ull << 40), 2);

#if __CUDA_ARCH__ >= 600
  ATOMIC(double, 1.5, 3.5, atomicAdd, 2.f);
  ATOMIC(int, 1, 3, atomicAdd_block, 2);
  ATOMIC(float, 1, 3, atomicAdd_system, 2);
  ATOMIC(u64, 1, 2, atomicCAS_block, 1, 2);
  ATOMIC(unsigned, 1, 2, atomicMax_system, 2);
#endif
#if __CUDA_ARCH__ >= 700
  ATOMIC(unsigned short, 1, 2, atomicCAS, 1, 2);
#endif

  cell<float> = NAN;
  EXPECT(isnan(atomicAdd(&cell<float>, 1.f + zero)) && isnan(cell<float>));
}

// 64 blocks of 96 threads, on 8 zeroed words. The 6,144 threads take 100 turns each, and the turns
// are numbered 1 to n = 614,400. That leaves:
//
//   totals[0] = 614400         n ones added
//   totals[1] = 188743987200   the sum of the numbers, n (n + 1) / 2, by compare-and-swap
//   totals[2] = 614400         their maximum
//   totals[3] = 614400         their exclusive or, which is n when 4 divides n
//   totals[4] = 2^64 - 1       every bit set by an or
//   totals[5] = 400            n increments that wrap at 1,000
//   totals[6] = 4294352896     n ones subtracted from 32 bits, 2^32 - n
//   totals[7] = 1226178560     n ones added as a float: the bits of 614400.f, 0x49160000
__global__ void contend(unsigned long long* totals) {
  u64 thread = blockIdx.x * blockDim.x + threadIdx.x;
  for (u64 number = 100 * thread + 1; number <= 100 * thread + 100; ++number) {
    atomicAdd(&totals[0], 1);
    atomicMax(&totals[2], number);
    atomicXor(&totals[3], number);
    atomicOr(&totals[4], 1ull << number % 64);
    atomicInc(reinterpret_cast<unsigned*>(&totals[5]), 999);
    atomicSub(reinterpret_cast<unsigned*>(&totals[6]), 1);
    atomicAdd(reinterpret_cast<float*>(&totals[7]), 1);
  }
  // Once for each thread, since on a GPU nearly every contended attempt fails.
  u64 own_sum = 10000 * thread + 5050, expected = 0, found;
  while ((found = atomicCAS(&totals[1], expected, expected + own_sum)) != expected) {
    expected = found;
  }
}
