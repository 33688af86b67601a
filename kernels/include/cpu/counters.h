// Where probes count on the CPU: in plain variables of each system thread.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "call_path.h"
#include "threads.h"

namespace branchstat::cpu {

// A link in the list of all probes in the file. Mirrors `Probe` in `cpu/library.rs`.
struct Probe {
  const Probe* next;
  const unsigned long long* words;
  unsigned long long word_count;
  // Adds the calling thread's hits and visits to `totals`, and clears them.
  void (*drain)(unsigned long long* totals);
};

static const Probe* probes;
static unsigned probe_count;
// The probes that the running thread has passed. Only the compiler looks at it.
static thread_local unsigned long long probes_passed;

// Internal linkage, and no address taken: the compiler can then prove that a kernel's stores never
// touch the counters, and keeps them in registers.
namespace {

// Puts a probe in the list, and gives how many were there before it.
template <void (*drain)(unsigned long long*), unsigned long long... Words>
unsigned enlist() {
  static constexpr unsigned long long words[] = {Words...};
  static const Probe probe = {probes, words, sizeof...(Words), drain};
  probes = &probe;
  return probe_count++;
}

template <unsigned long long... Words>
struct Counter {
  static inline thread_local unsigned long long hits, visits;
  static inline thread_local unsigned narrow_hits;

  static void add(bool hit) {
    (void)&number;
    // Narrow sums vectorise far better. They cannot overflow where the compiler can see that a
    // thread passes few probes, because a job has at most 2^22 threads.
    if (__builtin_constant_p(probes_passed < 1024) && probes_passed < 1024) {
      narrow_hits += hit;
    } else {
      hits += hit;
    }
    ++probes_passed;
    visits += 1;
  }

  static void drain(unsigned long long* totals) {
    totals[0] += hits + narrow_hits;
    totals[1] += visits;
    hits = visits = narrow_hits = 0;
  }

  static inline const unsigned number = enlist<drain, Words...>();
};

// The model of a warp: 32 threads in a row, whose k-th visits to a probe by one path of calls
// happen together.
template <unsigned long long... Words>
struct WarpCounter {
  enum : unsigned char { missed = 1, was_hit = 2, divergent = 3 };

  // What the running block has done by one path.
  struct Block : OnHost {
    const CallPath* path;
    Block* of_next_path;
    unsigned long long serial, visits[Scheduler::max_threads];
    // For each warp, what its lanes did at each visit.
    struct {
      unsigned char* ways;
      unsigned long long used, capacity;
    } warps[32];

    ~Block() {
      for (auto& warp : warps) free(warp.ways);
      delete of_next_path;
    }
  };

  static Block& block_at(const CallPath* path) {
    static thread_local Block first;
    Block* block = &first;
    // A record that an earlier block left is free for any path.
    while (block->serial == scheduler().serial && block->path != path) {
      if (!block->of_next_path) block->of_next_path = new Block();
      block = block->of_next_path;
    }
    block->path = path;
    return *block;
  }

  static void add(bool hit) {
    Block& block = block_at(call_path());
    if (block.serial != scheduler().serial) {
      block.serial = scheduler().serial;
      memset(block.visits, 0, blockDim.x * blockDim.y * blockDim.z * sizeof *block.visits);
      for (auto& warp : block.warps) warp.used = 0;
    }
    const unsigned thread = scheduler().rank();
    auto& warp = block.warps[thread / 32];
    const unsigned long long visit = block.visits[thread]++;
    if (visit == warp.used) {
      if (warp.used == warp.capacity) {
        warp.ways = static_cast<unsigned char*>(realloc(warp.ways, warp.capacity = 2 * visit + 64));
        if (!warp.ways) warp.used = warp.capacity = 0, fault("there is no memory to follow its warp");
      }
      warp.ways[warp.used++] = 0;
      ++Counter<Words...>::visits;
    }
    const unsigned char before = warp.ways[visit];
    warp.ways[visit] |= hit ? was_hit : missed;
    Counter<Words...>::hits += warp.ways[visit] == divergent && before != divergent;
    (void)&Counter<Words...>::number;
  }
};

// Appends a witness to the job's list: probe, block, thread, number of values, and the values.
template <unsigned long long... Words>
struct WitnessSlot {
  static inline thread_local unsigned captured;

  template <class... Bits>
  static void capture(unsigned limit, Bits... bits) {
    if (__builtin_expect(captured >= limit, true)) return;
    ++captured;
    const Scheduler& own = scheduler();
    const unsigned long long record[] = {probe_count - 1 - number, own.block, own.rank(),
                                         sizeof...(bits), bits...};
    if (own.job->witnesses_end - own.job->witnesses < long(4 + sizeof...(bits))) return;
    for (const unsigned long long word : record) *own.job->witnesses++ = word;
  }

  static void drain(unsigned long long*) { captured = 0; }

  static inline const unsigned number = enlist<drain, Words...>();
};

}  // namespace

extern "C" __attribute__((visibility("default"))) const Probe* branchstat_probes() {
  return probes;
}

}  // namespace branchstat::cpu
