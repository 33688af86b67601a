// Hand-written ways to count, which a workload is compiled with by -DCOUNTER=Name. Without that its
// probes are branchstat's. A site's number ends its name, or else follows from its first letter.
//
// Word 2i of a shard holds site i's hits and word 2i + 1 its visits, except in LaneHistogram.
#pragma once
#include <branchstat.cuh>

using u32 = unsigned;
using u64 = unsigned long long;

// Zero, which the compiler cannot know.
__constant__ int never;

#ifndef COUNTER

#define BEGIN_COUNTING(sites)
#define END_COUNTING()
#define COUNT_IN_FUNCTION(sites, ...) COUNT_IF(__VA_ARGS__)

#undef COUNT_IF
#if LISTED
#define PROBE(name, hit, ...) BRANCHSTAT_PROBE(named, name, hit, __VA_ARGS__)
#else
// Hand-written counters keep no values either.
#define PROBE(name, hit, ...) BRANCHSTAT_PROBE(named, name, hit)
#endif

#if MUTED
// The same work, with probes that never hit.
#define COUNT_IF(name, condition, ...)             \
  [&] {                                            \
    const bool taken = condition;                  \
    PROBE(name, taken & (never > 0), __VA_ARGS__); \
    return taken;                                  \
  }()
#else
#define COUNT_IF(name, condition, ...) PROBE(name, condition, __VA_ARGS__)
#endif

#else

#undef COUNT_IF
#define BEGIN_COUNTING(sites) COUNTER<sites> counter(totals)
#define END_COUNTING() counter.done()
#define COUNT_IF(name, condition, ...) counter.at(Int<site_number(name)>::value, condition)
#define COUNT_IN_FUNCTION(sites, name, condition, ...) \
  PerBlock<sites>::at(Int<site_number(name)>::value, condition)

constexpr int shard_count = 512, shard_words = 512;

template <int K>
struct Int {
  static constexpr int value = K;
};

__device__ constexpr int site_number(const char* name) {
  int number = *name % 7;
  for (; *name; ++name) {
    if (*name == ' ') number = 0;
    if (*name >= '0' && *name <= '9') number = 10 * number + *name - '0';
  }
  return number;
}

__device__ __forceinline__ u32 lane() {
  u32 lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

__device__ __forceinline__ u64* shard(u64* totals) {
  u32 multiprocessor;
  asm("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
  return totals + (multiprocessor * 2 + (threadIdx.x >> 5 & 1)) % shard_count * shard_words;
}

template <int Sites>
struct AtomicHits {
  u64* totals;
  __device__ AtomicHits(u64* totals) : totals(totals) {}
  __device__ bool at(int site, bool hit) {
    if (hit) atomicAdd(totals + 2 * site, 1ull);
    return hit;
  }
  __device__ void done() {}
};

template <int Sites>
struct AtomicBoth : AtomicHits<Sites> {
  using AtomicHits<Sites>::AtomicHits;
  __device__ bool at(int site, bool hit) {
    atomicAdd(this->totals + 2 * site + 1, 1ull);
    return AtomicHits<Sites>::at(site, hit);
  }
};

template <int Sites>
__device__ __forceinline__ u32* block_words() {
  __shared__ u32 words[2 * Sites];
  return words;
}

template <int Sites>
struct PerBlock {
  u64* totals;
  __device__ PerBlock(u64* totals) : totals(totals) {
    if (threadIdx.x < 2 * Sites) block_words<Sites>()[threadIdx.x] = 0;
    __syncthreads();
  }
  __device__ static bool at(int site, bool hit) {
    atomicAdd(block_words<Sites>() + 2 * site + 1, 1u);
    if (hit) atomicAdd(block_words<Sites>() + 2 * site, 1u);
    return hit;
  }
  __device__ void done() {
    __syncthreads();
    u64* own = totals + blockIdx.x % shard_count * shard_words;
    if (threadIdx.x < 2 * Sites)
      atomicAdd(own + threadIdx.x, u64(block_words<Sites>()[threadIdx.x]));
  }
};

// One atomic for each warp and visit. Bin k counts full warps in which k lanes hit, and bins 33 and
// 34 the hits and visits of partial warps.
template <int Sites>
struct LaneHistogram {
  u64* own;
  __device__ LaneHistogram(u64* totals) : own(shard(totals)) {}
  __device__ bool at(int site, bool hit) {
    const u32 active = __activemask(), taken = __ballot_sync(active, hit);
    u64* bins = own + 36 * site;
    if (active == ~0u) {
      if (lane() == 0) atomicAdd(bins + __popc(taken), 1ull);
    } else if (lane() == __ffs(active) - 1) {
      atomicAdd(bins + 34, u64(__popc(active)));
      if (taken) atomicAdd(bins + 33, u64(__popc(taken)));
    }
    return hit;
  }
  __device__ void done() {}
};

// Words from `Counts` on go to the second half of the shard.
template <int Counts, int Words>
__device__ __forceinline__ void flush(u64* totals, const u32 (&words)[Words]) {
  __syncwarp();
  u32 mine = 0;
#pragma unroll
  for (int word = 0; word < Words; ++word) {
    const u32 sum = __reduce_add_sync(~0u, words[word]);
    if (lane() == word) mine = sum;
  }
  const u32 half = Words > Counts && lane() >= Counts ? shard_words / 2 : 0;
  if (mine) atomicAdd(shard(totals) + half + lane(), u64(mine));
}

template <int Sites, int Extra = 0>
struct Registers {
  u64* totals;
  u32 words[2 * Sites + Extra] = {};
  __device__ Registers(u64* totals) : totals(totals) {}
  __device__ bool at(int site, bool hit) {
    words[2 * site] += hit;
    words[2 * site + 1] += 1;
    return hit;
  }
  __device__ void done() { flush<2 * Sites>(totals, words); }
};

template <int Sites>
struct RegistersDivergence : Registers<Sites, Sites> {
  using Registers<Sites, Sites>::Registers;
  __device__ bool at(int site, bool hit) {
    const u32 active = __activemask(), taken = __ballot_sync(active, hit);
    this->words[2 * Sites + site] += taken && taken != active && lane() == __ffs(active) - 1;
    return Registers<Sites, Sites>::at(site, hit);
  }
};

#endif
