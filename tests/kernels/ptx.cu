// The inline PTX that the CPU has too.
#include "expect.cuh"

__global__ void check() {
  const unsigned lane = threadIdx.x % 32;
  unsigned got[2];
  asm("mov.u32 %0, %%laneid;" : "=r"(got[0]));
  EXACT(got[0], lane);
  asm volatile("mov.u32 %0, %%lanemask_lt;"
               : "=r"(got[0]));
  __asm__ __volatile__("mov.u32 %0, %lanemask_gt;\n\t" : "=r"(*(got + 1)) :);
  EXPECT(got[0] == (1u << lane) - 1 && got[1] == ~1u << lane);

  asm("bfind.u32 %0, %1;" : "=r"(got[0]) : "r"(lane));
  EXACT(got[0], lane ? 31u - __clz(lane) : ~0u);
  asm("bfe.u32 %0, %1, %2, 8;" : "=r"(got[0]) : "r"(0x87654321u), "r"(lane + 4));
  EXACT(got[0], unsigned(0x87654321ull >> (lane + 4) & 0xff));
  asm("bfi.b32 %0, %1, %2, %3, %4;" : "=r"(got[0]) : "r"(0xf5), "r"(~0u), "r"(lane), "r"(4));
  EXACT(got[0], ~(0xau << lane));

  unsigned long long times[2];
  for (auto& time : times) asm volatile("mov.u64 %0, %globaltimer;" : "=l"(time));
  EXPECT(times[0] > 0 && times[1] >= times[0]);
}
