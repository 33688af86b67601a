// Where probes count on the CPU: in plain variables of each system thread.
#pragma once

namespace branchstat::cpu {

// A link in the list of all places in the file. Mirrors `Place` in `device/cpu/library.rs`.
struct Place {
  const Place* next;
  const unsigned long long* words;
  unsigned long long word_count;
  // Adds the calling thread's hits and visits to `totals`, and clears them.
  void (*drain)(unsigned long long* totals);
};

static const Place* places;
// The probes that the running thread has passed. Only the compiler looks at it.
static thread_local unsigned long long probes_passed;

// Internal linkage, and no address taken: the compiler can then prove that a kernel's stores never
// touch the counters, and keeps them in registers.
namespace {

template <unsigned long long... Words>
struct Counter {
  static inline thread_local unsigned long long hits, visits;
  static inline thread_local unsigned narrow_hits;

  static void add(bool hit) {
    (void)&listed;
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

  static constexpr unsigned long long words[] = {Words...};
  static inline Place place = {nullptr, words, sizeof...(Words), drain};
  static inline const bool listed = (place.next = places, places = &place);
};

}  // namespace

extern "C" __attribute__((visibility("default"))) const Place* branchstat_places() {
  return places;
}

}  // namespace branchstat::cpu
