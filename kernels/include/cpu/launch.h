// The loop over a block's threads, compiled together with each kernel so that it is inlined.
#pragma once

#include <utility>

#include "threads.h"

namespace branchstat::cpu {

// Runs the threads from `first` on, one after another. If one waits, the scheduler gives those
// after it to a new fiber, so a kernel that never waits needs no switch at all.
template <auto kernel, class... Parameters>
inline void run_threads(unsigned first, Parameters... arguments) {
  const uint3 size = block->block_size;
  unsigned x = first % size.x, y = first / size.x % size.y, z = first / size.x / size.y;
  waited = false;
  for (; z < size.z; ++z, y = 0) {
    for (; y < size.y; ++y, x = 0) {
      for (; x < size.x; ++x) {
        threadIdx = {x, y, z};
        kernel(arguments...);
        if (waited) return;
      }
    }
  }
}

template <class T>
inline T read_argument(const void* bytes) {
  alignas(T) unsigned char aligned[sizeof(T)];
  __builtin_memcpy(aligned, bytes, sizeof(T));
  return *reinterpret_cast<T*>(aligned);
}

template <auto kernel, class... Parameters, std::size_t... Index>
inline void unpack(unsigned first, void (*)(Parameters...), std::index_sequence<Index...>) {
  unsigned starts[sizeof...(Index) + 1] = {};
  ((starts[Index + 1] = starts[Index] + (sizeof(Parameters) + 7) / 8), ...);
  run_threads<kernel>(first, read_argument<Parameters>(block->arguments + starts[Index])...);
}

template <class... Parameters>
constexpr auto indices(void (*)(Parameters...)) {
  return std::index_sequence_for<Parameters...>{};
}

template <auto kernel>
inline void enter(const Block* entered, const void* own_fiber, unsigned first) {
  block = entered;
  fiber = own_fiber;
  blockIdx = entered->index;
  blockDim = entered->block_size;
  gridDim = entered->grid_size;
  unpack<kernel>(first, kernel, indices(kernel));
}

}  // namespace branchstat::cpu

// Exports the entry point and the signature of the kernel that the host knows by `number`.
#define BRANCHSTAT_EXPORT(number, ...)                                                         \
  extern "C" __attribute__((visibility("default"), flatten)) void branchstat_enter_##number(   \
      const ::branchstat::cpu::Block* block, const void* fiber, unsigned first) {              \
    ::branchstat::cpu::enter<&__VA_ARGS__>(block, fiber, first);                               \
  }                                                                                            \
  extern "C" __attribute__((visibility("default")))                                            \
  const ::branchstat::signature::Of<decltype(&__VA_ARGS__)> branchstat_signature_##number = {};
