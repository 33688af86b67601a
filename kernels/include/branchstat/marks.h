// Two optional calls for the host code of a program that `branchstat exec` repeats.
//
//   while (branchstat::next_run()) {
//     Solver solver(std::getenv("BRANCHSTAT_SEED"));
//     while (solver.iterate()) branchstat::next_step();
//   }
//
// Under `exec` both wait for the GPU. Any C++ compiler can build this file.
#ifndef BRANCHSTAT_MARKS_H
#define BRANCHSTAT_MARKS_H

namespace branchstat {

// Set only under `branchstat exec`.
struct Marks {
  void (*next_step)();
  bool (*next_run)();
};

__attribute__((visibility("default"))) inline Marks& marks() {
  static Marks shared_by_all_libraries;
  return shared_by_all_libraries;
}

// Begins the next step, such as a solver's next iteration. A run starts in step 0.
inline void next_step() {
  if (marks().next_step) marks().next_step();
}

// Begins a run, and puts its id, seed and parameters in the environment. False means that there is
// no run left for this process. On its own, a program gets one run.
inline bool next_run() {
  static unsigned long long calls;
  return marks().next_run ? marks().next_run() : calls++ == 0;
}

}  // namespace branchstat

#endif  // BRANCHSTAT_MARKS_H
