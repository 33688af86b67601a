// A thread's identity, and the ways in which it waits for the others of its block.
#pragma once

#include "scheduler.h"

// Makes a string of `__LINE__`, for the message of a fault.
#define BRANCHSTAT_QUOTE(text) #text
#define BRANCHSTAT_LINE(line) BRANCHSTAT_QUOTE(line)

namespace branchstat::cpu {

inline unsigned lane() { return scheduler().rank() % 32; }

// In the plain loop over threads, the compiler reduces this to reading `index_in_loop`.
[[gnu::always_inline]] inline uint3 thread_index() {
  if (__builtin_constant_p(left_loop) && !left_loop) return index_in_loop;
  const Scheduler& own = scheduler();
  if (own.has_fibers) return own.indices[own.current];
  return index_in_loop;
}

[[gnu::always_inline]] inline void wait_in(Scheduler::List Scheduler::*list) {
  Scheduler& own = scheduler();
  const unsigned thread = own.self();
  own.suspend(*(own.*list).end++, thread);
}

// In a random order a thread may sit out several rounds, so that others can overtake it.
[[gnu::noinline]] inline void yield() {
  Scheduler& own = scheduler();
  do wait_in(&Scheduler::yielded);
  while (own.job->order && own.draw(4) != 0);
}

// Called by whatever a thread may spin on, so that the thread it waits for gets a turn. In a
// random order, every such point is also a chance for a race.
inline void may_spin() {
  Scheduler& own = scheduler();
  if (__builtin_expect(++own.atomics % 65536 == 0 || own.job->order, false)) yield();
}

inline const Warp& meet(unsigned Warp::*reason, unsigned mask, unsigned long long value) {
  Scheduler& own = scheduler();
  const unsigned thread = own.self();
  Warp& warp = own.warps[thread / 32];
  warp.*reason |= 1u << thread % 32;
  warp.masks[thread % 32] = mask, warp.brought[thread % 32] = value;
  own.meeting |= 1u << thread / 32;
  own.suspend(own.at_meeting[thread], thread);
  return warp;
}

[[noreturn]] inline void fault(const char* message) {
  scheduler().fault(message, scheduler().rank());
}

}  // namespace branchstat::cpu

using branchstat::cpu::blockDim;
using branchstat::cpu::blockIdx;
using branchstat::cpu::gridDim;
#define threadIdx (::branchstat::cpu::thread_index())
constexpr int warpSize = 32;

[[gnu::always_inline]] inline void __syncthreads() {
  branchstat::cpu::wait_in(&branchstat::cpu::Scheduler::at_barrier);
}
inline int __syncthreads_count(int predicate) {
  branchstat::cpu::scheduler().votes += predicate != 0;
  __syncthreads();
  return branchstat::cpu::scheduler().votes_counted;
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
