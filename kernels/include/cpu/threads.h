// A thread's identity, and the ways in which it waits for the others of its block.
#pragma once

#include "scheduler.h"

namespace branchstat::cpu {

inline unsigned lane() { return thread_rank() % 32; }

// `park` puts the thread where a later round will find it.
template <class Park>
[[gnu::always_inline]] inline void wait(Park park) {
  const uint3 own_index = threadIdx;
  const unsigned thread = scheduler.self();
  park(thread);
  scheduler.suspend(thread);
  threadIdx = own_index;
}

[[gnu::noinline]] inline void yield() {
  wait([](unsigned thread) { scheduler.yielded.add(thread); });
}

// Called by whatever a thread may spin on, so that the thread it waits for gets a turn. In a
// random order, every such point is also a chance for a race.
inline void may_spin() {
  if (__builtin_expect(++scheduler.atomics % 65536 == 0 || scheduler.job->order, false)) yield();
}

inline const Warp& meet(unsigned Warp::*reason, unsigned key, unsigned long long value) {
  wait([=](unsigned thread) {
    Warp& warp = scheduler.warps[thread / 32];
    warp.*reason |= 1u << thread % 32;
    warp.keys[thread % 32] = key, warp.brought[thread % 32] = value;
    scheduler.meeting |= 1u << thread / 32;
  });
  return scheduler.warps[scheduler.current / 32];
}

[[noreturn]] inline void fault(const char* message) { scheduler.fault(message, thread_rank()); }

}  // namespace branchstat::cpu

using branchstat::cpu::blockDim;
using branchstat::cpu::blockIdx;
using branchstat::cpu::gridDim;
using branchstat::cpu::threadIdx;
constexpr int warpSize = 32;

[[gnu::always_inline]] inline void __syncthreads() {
  using namespace branchstat::cpu;
  wait([](unsigned thread) { scheduler.at_barrier.add(thread); });
}
inline int __syncthreads_count(int predicate) {
  branchstat::cpu::scheduler.votes += predicate != 0;
  __syncthreads();
  return branchstat::cpu::scheduler.votes_counted;
}
inline int __syncthreads_and(int predicate) { return __syncthreads_count(!predicate) == 0; }
inline int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }

inline void __threadfence() {
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  branchstat::cpu::may_spin();
}
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned) { branchstat::cpu::yield(); }

[[noreturn]] inline void __trap() { branchstat::cpu::fault("the kernel called __trap()"); }
