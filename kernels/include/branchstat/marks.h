// Optional calls for the host code of a program that `branchstat exec` repeats.
//
//   while (branchstat::next_run()) {
//     Solver solver(std::getenv("BRANCHSTAT_SEED"));
//     while (solver.iterate()) {
//       branchstat::record("residual", solver.residual());
//       branchstat::next_step();
//     }
//   }
//
// Any C++ compiler can build this file. It finds its functions in the library that `exec` preloads.
#ifndef BRANCHSTAT_MARKS_H
#define BRANCHSTAT_MARKS_H

#include <dlfcn.h>

namespace branchstat {

// Null when the program is running on its own.
template <class Function>
Function* preloaded(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

// Begins the next step, such as a solver's next iteration. A run starts in step 0. It does not wait
// for the GPU: the kernels that have been launched belong to the step before, whenever they run.
inline void next_step() {
  static void (*const mark)() = preloaded<void()>("branchstat_next_step");
  if (mark) mark();
}

// Stores a number with the current run and step.
inline void record(const char* name, double value) {
  static void (*const mark)(const char*, double) =
      preloaded<void(const char*, double)>("branchstat_record");
  if (mark) mark(name, value);
}

// Waits for the GPU, begins a run, and puts its id, seed and parameters in the environment. False
// means that there is no run left for this process. On its own, a program gets one run.
inline bool next_run() {
  static int (*const mark)() = preloaded<int()>("branchstat_next_run");
  static unsigned long long calls;
  return mark ? mark() != 0 : calls++ == 0;
}

}  // namespace branchstat

#endif  // BRANCHSTAT_MARKS_H
