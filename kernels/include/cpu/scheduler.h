// Runs the threads of one block on one system thread.
//
// They run as a plain loop until one of them waits. Only then does each get a fiber, and they go in
// rounds: every ready thread runs until it waits again or ends, and between rounds the waits that
// are over make the next list of ready threads.
#pragma once

#include <stdlib.h>

#include <initializer_list>
#include <utility>

#include "fiber.h"
#include "vectors.h"

namespace branchstat::cpu {

// Some `__shared__` variables, by their distance from `shared_origin`.
struct SharedSpan {
  long offset;
  unsigned long bytes;
};

// The calls that lead from a kernel to some place in it. Each word is a position in the source,
// outermost first, and 0 ends them.
using CallPath = unsigned long long;

inline bool is_behind(const CallPath* one, const CallPath* other) {
  while (*one && *one == *other) ++one, ++other;
  return *one < *other;
}

// Some blocks of a launch. Mirrors `BlockJob` in `cpu/scheduler.rs`.
struct BlockJob {
  uint3 grid_size, block_size;
  unsigned long long first_block, end_block;
  // Each is padded to whole words.
  const unsigned long long* arguments;
  // The system thread's own memory, aligned to `arena_alignment`: room for a Scheduler, and later
  // the stacks. Stack k ends at stacks + (k + 1) * stack_bytes.
  void* arena;
  char* stacks;
  unsigned long long stack_bytes;
  // If not 0, seeds a random order of the threads.
  unsigned long long order;
  // Where the next witness goes, and the end of the room for them.
  unsigned long long *witnesses, *witnesses_end;
  const SharedSpan *shared_spans, *shared_spans_end;
  unsigned long dynamic_shared_bytes;
  const void* call_paths;
  const CallPath* (*find_call_path)(const void* call_paths, const void* innermost_frame);
  // Set by a fault.
  const char* fault;
  unsigned long long fault_block;
  unsigned fault_thread;
  // Ends the job from a signal handler.
  void (*abandon)(BlockJob*);
};

// A base for what the back end itself makes with `new`, which must not come from a run's heap.
struct OnHost {
  static constexpr unsigned long alignment = 1024;
  static void* operator new(size_t bytes) { return aligned_alloc(alignment, (bytes / alignment + 1) * alignment); }
  static void operator delete(void* block) { free(block); }
};

constexpr unsigned long arena_alignment = 1ul << 30;

// These are plain variables, which a kernel's stores cannot reach, so that the compiler can keep
// them in registers throughout the plain loop.
static thread_local uint3 index_in_loop, blockIdx;
static thread_local dim3 blockDim, gridDim;
static thread_local bool left_loop;

// The lanes of a warp that wait for one another. Each set of lanes is a bit mask.
struct Warp {
  unsigned at_lanes, at_convergence;
  // What each lane waits for: the lanes of a mask, or at convergence those with the same path.
  unsigned masks[32];
  const CallPath* paths[32];
  unsigned long long brought[32];
  // What the last meeting gave: each lane's value, and the lanes that it met.
  unsigned long long values[32];
  unsigned met[32];
};

struct Fiber {
  Context context;
  unsigned long thread;
};

struct Scheduler {
  static constexpr unsigned max_threads = 1024;

  struct List {
    Fiber *begin, *end;
    bool is_empty() const { return begin == end; }
  };

  BlockJob* job;
  void (*start_thread)();
  unsigned long long block, random;
  // Counts every block that this system thread has begun.
  unsigned long long serial;
  bool has_fibers;
  unsigned current, atomics;
  Fiber* next;
  List ready, at_barrier, yielded;
  // The votes of those at the barrier, and of the barrier that last opened.
  unsigned votes, votes_counted;
  // The warps in which some lanes wait for others.
  unsigned meeting;
  // The system thread, the fibers that loop over blocks and over rounds, and any that has ended.
  Fiber caller, driver, rounds, ended;
  Fiber at_meeting[max_threads], lists[3][max_threads];
  uint3 indices[max_threads];
  Warp warps[32];

  void begin(BlockJob* begun, void (*thread_entry)()) {
    job = begun, start_thread = thread_entry;
    ready = {}, meeting = votes = 0;
    job->abandon = [](BlockJob* job) { static_cast<Scheduler*>(job->arena)->fault("it crashed", 0); };
  }

  // Gives a fiber to each thread from `first` on.
  [[gnu::noinline]] void make_fibers(unsigned first) {
    const uint3 size = job->block_size;
    const unsigned threads = size.x * size.y * size.z;
    if (!ready.begin) {
      ready.begin = lists[0], at_barrier = {lists[1], lists[1]}, yielded = {lists[2], lists[2]};
      for (unsigned t = 0; t < threads; ++t)
        indices[t] = {t % size.x, t / size.x % size.y, t / size.x / size.y};
    }
    Fiber* fiber = next = ready.begin;
    char* const stacks = job->stacks;
    const unsigned long long bytes = job->stack_bytes;
    for (unsigned thread = first; thread < threads; ++thread)
      *fiber++ = {starting_at(start_thread, stacks + (thread + 3) * bytes), thread};
    ready.end = fiber;
    shuffle();
    has_fibers = left_loop = true;
  }

  // The running thread's number in its block.
  unsigned rank() const {
    if (has_fibers) return current;
    return index_in_loop.x + blockDim.x * (index_in_loop.y + blockDim.y * index_in_loop.z);
  }

  // The same, for a thread that is about to wait.
  unsigned self() {
    if (__builtin_expect(!has_fibers, false)) make_fibers((current = rank()) + 1);
    return current;
  }

  // Leaves the running fiber in `parked`, and runs others until a round has it ready again.
  [[gnu::always_inline]] void suspend(Fiber& parked, unsigned thread) {
    parked.thread = thread;
    Fiber* const following = __builtin_expect(next == ready.end, false) ? &rounds : next++;
    current = following->thread;
    switch_to(&parked.context, &following->context);
  }

  // Runs as a fiber of its own, so that every thread has been saved before any is moved.
  [[noreturn]] void make_rounds() {
    for (;;) {
      next_round();
      suspend(rounds, 0);
    }
  }

  [[noreturn]] void fault(const char* message, unsigned thread) {
    job->fault = message, job->fault_block = block, job->fault_thread = thread;
    for (Warp& warp : warps) warp.at_lanes = warp.at_convergence = 0;
    switch_to(&ended.context, &caller.context);
    __builtin_unreachable();
  }

  unsigned draw(unsigned below) {
    random = random * 6364136223846793005 + 1442695040888963407;
    return (random >> 32) * below >> 32;
  }

 private:
  void next_round() {
    ready.end = ready.begin;
    if (meeting) end_meetings();
    while (!yielded.is_empty()) *ready.end++ = *--yielded.end;
    if (ready.is_empty() && meeting) {
      const unsigned warp = __builtin_ctz(meeting);
      fault("a warp function waits for lanes of its mask that never reach it",
            32 * warp + __builtin_ctz(warps[warp].at_lanes));
    }
    if (ready.is_empty()) {
      const List spare = ready;
      ready = at_barrier, at_barrier = spare;
      votes_counted = votes, votes = 0;
    }
    if (ready.is_empty()) *ready.end++ = driver;
    next = ready.begin;
    shuffle();
  }

  // Lets every complete group of lanes go on. Lanes that have ended are not waited for.
  void end_meetings() {
    unsigned elsewhere[32] = {};
    for (const List* list : {&at_barrier, &yielded})
      for (const Fiber* fiber = list->begin; fiber != list->end; ++fiber)
        elsewhere[fiber->thread / 32] |= 1u << fiber->thread % 32;

    for (unsigned rest = meeting; rest; rest &= rest - 1) {
      const unsigned number = __builtin_ctz(rest);
      Warp& warp = warps[number];
      const unsigned live = elsewhere[number] | warp.at_lanes | warp.at_convergence;
      const auto with_key = [](const auto& keys, auto key) {
        unsigned lanes = 0;
        for (unsigned lane = 0; lane < 32; ++lane) lanes |= unsigned(keys[lane] == key) << lane;
        return lanes;
      };
      const auto release = [&](unsigned group) {
        warp.at_lanes &= ~group, warp.at_convergence &= ~group;
        for (unsigned lanes = group; lanes; lanes &= lanes - 1) {
          const unsigned lane = __builtin_ctz(lanes);
          warp.values[lane] = warp.brought[lane], warp.met[lane] = group;
          *ready.end++ = at_meeting[32 * number + lane];
        }
      };

      const Fiber* const ready_before = ready.end;
      for (unsigned unmatched = warp.at_lanes; unmatched;) {
        const unsigned mask = warp.masks[__builtin_ctz(unmatched)];
        const unsigned group = unmatched & with_key(warp.masks, mask);
        unmatched &= ~group;
        if (!(mask & live & ~group)) release(group);
      }
      // Lanes that are behind in the source go first, so that a divergent warp reconverges.
      if (warp.at_convergence && ready.end == ready_before) {
        const CallPath* last = nullptr;
        for (unsigned lanes = warp.at_convergence; lanes; lanes &= lanes - 1) {
          const CallPath* const path = warp.paths[__builtin_ctz(lanes)];
          if (!last || (path != last && is_behind(path, last))) last = path;
        }
        release(warp.at_convergence & with_key(warp.paths, last));
      }
      if (!(warp.at_lanes | warp.at_convergence)) meeting &= ~(1u << number);
    }
  }

  void shuffle() {
    for (unsigned left = job->order ? ready.end - ready.begin : 0; left > 1; --left)
      std::swap(ready.begin[draw(left)], ready.begin[left - 1]);
  }
};

// Found from the stack pointer, which is several times quicker than a `thread_local` in a library.
[[gnu::always_inline]] inline Scheduler& scheduler() {
  return *reinterpret_cast<Scheduler*>(stack_pointer() & -arena_alignment);
}

}  // namespace branchstat::cpu
