// Runs the threads of one block on one system thread.
//
// They run as a plain loop until one of them waits. Only then does each get a fiber, and they go in
// rounds: every ready thread runs until it waits again or ends, and between rounds the waits that
// are over make the next list of ready threads.
#pragma once

#include <initializer_list>

#include "fiber.h"
#include "vectors.h"

namespace branchstat::cpu {

// Some blocks of a launch. Mirrors `Job` in `device/cpu/scheduler.rs`.
struct Job {
  uint3 grid_size, block_size;
  unsigned long long first_block, end_block;
  // Each is padded to whole words.
  const unsigned long long* arguments;
  // Stack k ends at stacks + (k + 1) * stack_bytes.
  char* stacks;
  unsigned long long stack_bytes;
  // If not 0, seeds a random order of the threads.
  unsigned long long order;
  // Set by a fault.
  const char* fault;
  unsigned long long fault_block;
  unsigned fault_thread;
};

static thread_local uint3 threadIdx, blockIdx;
static thread_local dim3 blockDim, gridDim;
// Whether the threads of this block have fibers, so that the plain loop must stop.
static thread_local bool has_fibers;

inline unsigned thread_rank() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

// The lanes of a warp that wait for one another. Each set of lanes is a bit mask.
struct Warp {
  unsigned at_lanes, at_convergence;
  // What each lane waits for: a mask, or at convergence a line of the source.
  unsigned keys[32];
  unsigned long long brought[32];
  // What the last meeting gave: each lane's value, and the lanes that it met.
  unsigned long long values[32];
  unsigned met[32];
};

struct Scheduler {
  static constexpr unsigned max_threads = 1024;
  // The fiber that loops over blocks.
  static constexpr unsigned driver = max_threads;

  struct List {
    unsigned* threads;
    unsigned size;
    void add(unsigned thread) { threads[size++] = thread; }
  };

  Job* job;
  void (*start_thread)();
  unsigned long long block, random;
  unsigned current, next, atomics;
  List ready, at_barrier, yielded;
  // The votes of those at the barrier, and of the barrier that last opened.
  unsigned votes, votes_counted;
  // The warps in which some lanes wait for others.
  unsigned meeting;
  Context caller, contexts[max_threads + 1];
  uint3 indices[max_threads];
  unsigned lists[3][max_threads];
  Warp warps[32];

  // Gives a fiber to each thread from `first` on.
  [[gnu::noinline]] void make_fibers(unsigned first) {
    const uint3 size = blockDim;
    const unsigned threads = size.x * size.y * size.z;
    if (!ready.threads) {
      ready = {lists[0], 0}, at_barrier = {lists[1], 0}, yielded = {lists[2], 0};
      for (unsigned t = 0; t < threads; ++t)
        indices[t] = {t % size.x, t / size.x % size.y, t / size.x / size.y};
    }
    ready.size = next = 0;
    for (unsigned thread = first; thread < threads; ++thread) {
      contexts[thread] = starting_at(start_thread, job->stacks + (thread + 2) * job->stack_bytes);
      ready.add(thread);
    }
    shuffle();
    has_fibers = true;
  }

  // The running thread, which from here on has a fiber.
  unsigned self() {
    if (__builtin_expect(!has_fibers, false)) make_fibers((current = thread_rank()) + 1);
    return current;
  }

  // Runs other threads, until a round has this one ready again.
  [[gnu::always_inline]] void suspend(unsigned thread) {
    if (__builtin_expect(next == ready.size, false)) next_round();
    current = ready.threads[next++];
    switch_to(&contexts[thread], &contexts[current]);
  }

  [[noreturn]] void fault(const char* message, unsigned thread) {
    job->fault = message, job->fault_block = block, job->fault_thread = thread;
    for (Warp& warp : warps) warp.at_lanes = warp.at_convergence = 0;
    switch_to(&contexts[driver], &caller);
    __builtin_unreachable();
  }

 private:
  [[gnu::noinline]] void next_round() {
    ready.size = next = 0;
    if (meeting) end_meetings();
    for (unsigned k = 0; k < yielded.size; ++k) ready.add(yielded.threads[k]);
    yielded.size = 0;
    if (!ready.size && meeting) {
      const unsigned warp = __builtin_ctz(meeting);
      fault("a warp function waits for lanes of its mask that never reach it",
            32 * warp + __builtin_ctz(warps[warp].at_lanes));
    }
    if (!ready.size) {
      const List spare = ready;
      ready = at_barrier, at_barrier = spare;
      votes_counted = votes, votes = 0;
    }
    if (!ready.size) ready.add(driver);
    shuffle();
  }

  // Lets every complete group of lanes go on. Lanes that have ended are not waited for.
  void end_meetings() {
    unsigned elsewhere[32] = {};
    for (const List* list : {&at_barrier, &yielded})
      for (unsigned k = 0; k < list->size; ++k)
        elsewhere[list->threads[k] / 32] |= 1u << list->threads[k] % 32;

    for (unsigned rest = meeting; rest; rest &= rest - 1) {
      const unsigned number = __builtin_ctz(rest);
      Warp& warp = warps[number];
      const unsigned live = elsewhere[number] | warp.at_lanes | warp.at_convergence;
      const auto with_key = [&](unsigned key) {
        unsigned lanes = 0;
        for (unsigned lane = 0; lane < 32; ++lane) lanes |= unsigned(warp.keys[lane] == key) << lane;
        return lanes;
      };
      const auto release = [&](unsigned group) {
        warp.at_lanes &= ~group, warp.at_convergence &= ~group;
        for (unsigned lanes = group; lanes; lanes &= lanes - 1) {
          const unsigned lane = __builtin_ctz(lanes);
          warp.values[lane] = warp.brought[lane], warp.met[lane] = group;
          ready.add(32 * number + lane);
        }
      };

      const unsigned ready_before = ready.size;
      for (unsigned unmatched = warp.at_lanes; unmatched;) {
        const unsigned mask = warp.keys[__builtin_ctz(unmatched)];
        const unsigned group = unmatched & with_key(mask);
        unmatched &= ~group;
        if (!(mask & live & ~group)) release(group);
      }
      // Lanes that are behind in the source go first, so that a split warp comes together again.
      if (warp.at_convergence && ready.size == ready_before) {
        unsigned line = ~0u;
        for (unsigned lane = 0; lane < 32; ++lane)
          if (warp.at_convergence >> lane & 1 && warp.keys[lane] < line) line = warp.keys[lane];
        release(warp.at_convergence & with_key(line));
      }
      if (!(warp.at_lanes | warp.at_convergence)) meeting &= ~(1u << number);
    }
  }

  void shuffle() {
    for (unsigned left = job->order ? ready.size : 0; left > 1; --left) {
      random = random * 6364136223846793005 + 1442695040888963407;
      unsigned &chosen = ready.threads[(random >> 32) * left >> 32], &last = ready.threads[left - 1];
      const unsigned thread = chosen;
      chosen = last, last = thread;
    }
  }
};

static thread_local Scheduler scheduler;

}  // namespace branchstat::cpu
