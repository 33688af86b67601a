// What `branchstat nvcc` puts in front of each CUDA file: three hooks that tell the recorder of
// counters, launches and resets. Outside `branchstat exec` they only pass their calls on.
#pragma once
#pragma GCC system_header

#include "detour.h"
#include "recorder.h"

// Each shared library keeps its own copy of these, to call its own copy of the CUDA runtime.
#define BRANCHSTAT_PER_LIBRARY __attribute__((visibility("hidden"), used)) inline

extern "C" {

// The code that nvcc generates calls these two. The labels give their names to the hooks below,
// and other names to the runtime's own.
void __cudaRegisterVar(void**, char*, char*, const char*, int, size_t, int, int)
    asm("branchstat_register_variable");
void branchstat_cuda_register_variable(void**, char*, char*, const char*, int, size_t, int, int)
    asm("__cudaRegisterVar");
cudaError_t __cudaPopCallConfiguration(dim3*, dim3*, size_t*, void*) asm("branchstat_begin_launch");
cudaError_t branchstat_cuda_begin_launch(dim3*, dim3*, size_t*, void*)
    asm("__cudaPopCallConfiguration");
}

namespace branchstat {
namespace program {

// Keeps the recorder's own calls from showing in the program's `cudaGetLastError`.
struct KeepLastError {
  cudaError_t before;
  BRANCHSTAT_PER_LIBRARY KeepLastError() : before(cudaPeekAtLastError()) {}
  BRANCHSTAT_PER_LIBRARY ~KeepLastError() {
    if (before == cudaSuccess) cudaGetLastError();
  }
};

BRANCHSTAT_PER_LIBRARY cudaError_t read_counter(const Counter& counter, Totals& totals) {
  KeepLastError keep;
  // Probes take registers, so they may be why a launch failed that the program never checked.
  if (keep.before == cudaErrorLaunchOutOfResources) return keep.before;
  cudaError_t error = cudaGetSymbolAddress(&totals.address, counter.shadow);
  // The linker dropped the code that counts here, or it was not built for this GPU.
  if (error == cudaErrorInvalidSymbol || error == cudaErrorSymbolNotFound ||
      error == cudaErrorNoKernelImageForDevice)
    return cudaSuccess;
  if (error != cudaSuccess) return error;

  // Matches `Stripe` in branchstat.cuh.
  struct Stripe {
    unsigned long long hits, visits, rest_of_cache_line[14];
  };
  const size_t stripe_count = counter.bytes / sizeof(Stripe);
  Stripe* stripes = new Stripe[stripe_count];
  error = cudaMemcpy(stripes, totals.address, counter.bytes, cudaMemcpyDeviceToHost);
  for (size_t stripe = 0; error == cudaSuccess && stripe < stripe_count; ++stripe) {
    totals.hits += stripes[stripe].hits;
    totals.visits += stripes[stripe].visits;
  }
  delete[] stripes;
  return error;
}

BRANCHSTAT_PER_LIBRARY void start_cuda() {
  KeepLastError keep;
  cudaFree(nullptr);
}

BRANCHSTAT_PER_LIBRARY Detour& reset_detour() {
  static Detour detour;
  return detour;
}

BRANCHSTAT_PER_LIBRARY cudaError_t collect_and_reset() {
  Recorder::Lock lock;
  Recorder::get()->collect();
  reset_detour().toggle();
  const cudaError_t error = cudaDeviceReset();
  reset_detour().toggle();
  return error;
}

// Each translation unit calls this as it loads, with its table of sites.
BRANCHSTAT_PER_LIBRARY void describe_unit(const char* json) {
  Recorder* recorder = Recorder::get();
  if (!recorder) return;
  recorder->describe_unit(json);
  static bool is_reset_watched;
  if (is_reset_watched) return;
  is_reset_watched = true;
  reset_detour().install(reinterpret_cast<void*>(cudaDeviceReset),
                         reinterpret_cast<void*>(collect_and_reset));
}

}  // namespace program
}  // namespace branchstat

extern "C" BRANCHSTAT_PER_LIBRARY void __cudaRegisterVar(void** module, char* shadow, char* address,
                                                         const char* symbol, int is_extern,
                                                         size_t bytes, int is_constant,
                                                         int is_global) {
  namespace program = branchstat::program;
  branchstat_cuda_register_variable(module, shadow, address, symbol, is_extern, bytes, is_constant,
                                    is_global);
  const char* counters = strstr(symbol, "_ZN10branchstat8countersIJ");
  if (counters && program::Recorder::get())
    program::Recorder::get()->add({counters, shadow, bytes, program::read_counter, nullptr});
}

extern "C" BRANCHSTAT_PER_LIBRARY cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block,
                                                                         size_t* shared_bytes,
                                                                         void* stream) {
  namespace program = branchstat::program;
  if (program::Recorder::get()) program::Recorder::get()->note_launch(program::start_cuda);
  return branchstat_cuda_begin_launch(grid, block, shared_bytes, stream);
}

#undef BRANCHSTAT_PER_LIBRARY
