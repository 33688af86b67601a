// Neighbouring threads that work as one: some lanes of a warp, several warps, or the block.
#pragma once

#include <cuda_on_cpu.h>

namespace branchstat::cpu {

// Gives the block's other threads their turns until one of them has made this true.
template <class Condition>
inline void wait_until(Condition is_over) {
  while (still_waits(!is_over(), "a tile, barrier or pipeline has waited for 10 s")) yield();
}

struct Team {
  unsigned first, count;
  bool is_block;

  static Team block() { return {0, blockDim.x * blockDim.y * blockDim.z, true}; }

  // The caller's part of the block. A size that is not a power of two begins each warp.
  static Team tile(unsigned size) {
    return {scheduler().rank() & -(size & (size - 1) ? 32 : size), size, false};
  }

  unsigned rank() const { return scheduler().rank() - first; }

  void sync() const {
    if (is_block) return __syncthreads();
    if (count <= 32) return __syncwarp(~0u >> (32 - count) << first % 32);
    // A barrier for each tile of each size, numbered as the nodes of a binary tree are.
    static thread_local struct {
      unsigned long long serial, arrivals;
    } barriers[Scheduler::max_threads / 32];
    auto& barrier = barriers[(Scheduler::max_threads + first) / count];
    if (barrier.serial != scheduler().serial) barrier = {scheduler().serial, 0};
    if (first + count > block().count) fault("a block must be a whole number of its tiles");
    const unsigned long long all = (barrier.arrivals++ / count + 1) * count;
    wait_until([&] { return barrier.arrivals >= all; });
  }

  // Every thread lends `own`, and the first calls `work` for all of them, with a function that gives
  // what the thread of any rank has lent.
  template <class Lent, class Work>
  void pool(Lent& own, Work work) const {
    constexpr const char* absent = "a collective operation needs a thread that never reaches it";
    Loan* const loans = all_loans + first;
    const unsigned long long serial = scheduler().serial;
    if (rank() >= count) return;
    loans[rank()] = {&own, serial};
    sync();
    if (rank() == 0) {
      work([&](unsigned other) -> Lent& {
        if (other >= count || !loans[other].lent || loans[other].serial != serial) fault(absent);
        return *static_cast<Lent*>(loans[other].lent);
      });
      for (unsigned other = 0; other < count; ++other) loans[other].lent = nullptr;
    }
    sync();
    if (loans[rank()].lent) fault(absent);
  }

  template <class T>
  T broadcast(T value, unsigned from) const {
    pool(value, [&](auto of) {
      for (unsigned other = 0; other < count; ++other) of(other) = of(from);
    });
    return value;
  }

 private:
  struct Loan {
    void* lent;
    // A block that faults leaves its loans behind.
    unsigned long long serial;
  };
  static inline thread_local Loan all_loans[Scheduler::max_threads];
};

// A copy that a group shares. It finishes at once, which CUDA allows of an asynchronous copy.
template <class Group>
inline void copy_as_group(const Group& group, void* to, const void* from, size_t bytes) {
  const size_t start = bytes * group.thread_rank() / group.size();
  const size_t end = bytes * (group.thread_rank() + 1) / group.size();
  memcpy(static_cast<char*>(to) + start, static_cast<const char*>(from) + start, end - start);
}

}  // namespace branchstat::cpu
