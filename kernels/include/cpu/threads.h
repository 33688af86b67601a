// A thread's identity, and how it waits for others. The scheduler is `device/cpu/scheduler.rs`.
#pragma once

#include "vectors.h"

namespace branchstat::cpu {

enum class Reason : unsigned { barrier, lanes, convergence, fault };

// Mirrors `Wait` in the scheduler.
struct Wait {
  Reason reason;
  unsigned thread;
  // The lanes to wait for, or for `convergence` the line of the call.
  unsigned key;
  unsigned long long value;
};

// What the threads of a warp learn when they go on. Mirrors `Meeting` in the scheduler.
struct Meeting {
  unsigned long long values[32];
  // For each lane, the lanes that it met.
  unsigned lanes[32];
  // At a barrier, the threads of the block whose value was not 0.
  unsigned votes;
};

// Mirrors `Block` in the scheduler.
struct Block {
  uint3 grid_size, block_size, index;
  // Each is padded to whole words.
  const unsigned long long* arguments;
  const Meeting* (*wait)(const void* fiber, const Wait*);
};

static thread_local uint3 threadIdx, blockIdx;
static thread_local dim3 blockDim, gridDim;
static thread_local const Block* block;
static thread_local const void* fiber;
// Whether the running fiber has been suspended, and so has handed later threads to another.
static thread_local bool waited;

inline unsigned thread_rank() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

inline unsigned lane() { return thread_rank() % 32; }

inline const Meeting& wait(Reason reason, unsigned key, unsigned long long value) {
  const uint3 own_index = threadIdx;
  const void* const own_fiber = fiber;
  const Wait request = {reason, thread_rank(), key, value};
  const Meeting* meeting = block->wait(own_fiber, &request);
  threadIdx = own_index;
  fiber = own_fiber;
  waited = true;
  return *meeting;
}

[[noreturn]] inline void fault(const char* message) {
  wait(Reason::fault, 0, reinterpret_cast<unsigned long long>(message));
  __builtin_unreachable();
}

}  // namespace branchstat::cpu

using branchstat::cpu::blockDim;
using branchstat::cpu::blockIdx;
using branchstat::cpu::gridDim;
using branchstat::cpu::threadIdx;
constexpr int warpSize = 32;

inline int __syncthreads_count(int predicate) {
  return branchstat::cpu::wait(branchstat::cpu::Reason::barrier, 0, predicate != 0).votes;
}
inline int __syncthreads_and(int predicate) { return __syncthreads_count(!predicate) == 0; }
inline int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }
inline void __syncthreads() { __syncthreads_count(0); }

inline void __threadfence_block() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_system() { __threadfence(); }

[[noreturn]] inline void __trap() { branchstat::cpu::fault("the kernel called __trap()"); }
