// libcu++'s atomics, barriers and pipelines, in blocks of 128 threads.
#if __CUDA_ARCH__ >= 700
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda_pipeline.h>

#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda/std/array>
#include <cuda/std/limits>
#include <cuda/std/utility>
#endif

#include "expect.cuh"

__global__ void check() {
#if __CUDA_ARCH__ >= 700
  const int rank = threadIdx.x;
  const cuda::std::array<int, 2> ends = {0, cuda::std::numeric_limits<short>::max()};
  EXACT(ends.back(), 32767);

  // Not a local variable, on which a GPU has no atomic instructions.
  static cuda::std::atomic<int> cells[1024];
  cuda::std::atomic<int>& own = cells[blockIdx.x * 128 + rank];
  own = 5;
  int expected = 4;
  EXPECT(!own.compare_exchange_strong(expected, 9) && expected == 5);
  EXPECT(own.compare_exchange_strong(expected, 9) && own++ == 9 && (own -= 3) == 7);
  EXPECT(own.fetch_or(8) == 7 && own.exchange(1) == 15 && own.load(cuda::std::memory_order_relaxed) == 1);

  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ int notes[128], flag;
  if (rank == 0) init(&barrier, 128), flag = 0;
  __syncthreads();

  cuda::atomic_ref<int, cuda::thread_scope_block> signal(flag);
  if (rank == 127) notes[0] = 42, signal.store(1, cuda::memory_order_release);
  if (rank == 0) {
    while (signal.load(cuda::memory_order_acquire) == 0) {}
    EXACT(notes[0], 42);
  }
  barrier.arrive_and_wait();

  if (rank >= 96) return barrier.arrive_and_drop();
  for (int round = 0; round < 3; ++round) {
    notes[rank] = rank + round;
    auto token = barrier.arrive();
    barrier.wait(cuda::std::move(token));
    EXACT(notes[95 - rank], 95 - rank + round);
    barrier.arrive_and_wait();
  }
#endif
}

__global__ void contend(int* totals) {
#if __CUDA_ARCH__ >= 700
  const int before = cuda::atomic_ref<int, cuda::thread_scope_device>(totals[0]).fetch_add(1);
  cuda::atomic_ref<int>(totals[1]).fetch_max(before, cuda::memory_order_relaxed);
  *reinterpret_cast<cuda::atomic<int>*>(totals + 2) += 2;
#endif
}

// `numbers` counts from 0 to 1023.
__global__ void copy(const int* numbers) {
#if __CUDA_ARCH__ >= 700
  const auto block = cooperative_groups::this_thread_block();
  const int rank = threadIdx.x;
  __shared__ alignas(256) int stages[2][128];
  __shared__ alignas(int4) char few[3];
  EXPECT(size_t(stages) % 256 == 0 && size_t(few) % 16 == 0);

  cooperative_groups::memcpy_async(block, stages[0], numbers + 1, sizeof stages[0]);
  cooperative_groups::wait(block);
  EXACT(stages[0][127 - rank], 128 - rank);

  __pipeline_memcpy_async(&stages[1][rank], numbers + 2 * rank, sizeof(int));
  __pipeline_commit();
  __pipeline_wait_prior(0);
  EXACT(stages[1][rank], 2 * rank);

  auto alone = cuda::make_pipeline();
  alone.producer_acquire();
  cuda::memcpy_async(&stages[1][rank], numbers + 3 * rank, cuda::aligned_size_t<4>(sizeof(int)), alone);
  alone.producer_commit();
  alone.consumer_wait();
  EXACT(stages[1][rank], 3 * rank);
  alone.consumer_release();
  block.sync();

  // The lower half of the block fetches eight batches through two stages, and the upper reads them.
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  auto shared = cuda::make_pipeline(block, &state, 64);
  for (int batch = 0; batch < 8; ++batch) {
    if (rank < 64) {
      shared.producer_acquire();
      cuda::memcpy_async(&stages[batch % 2][rank], numbers + 64 * batch + rank, sizeof(int), shared);
      shared.producer_commit();
    } else {
      shared.consumer_wait();
      EXACT(stages[batch % 2][127 - rank], 64 * batch + 127 - rank);
      shared.consumer_release();
    }
  }
#endif
}
