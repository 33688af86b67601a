// The loops over blocks and threads, compiled together with each kernel so that it is inlined.
#pragma once

#include <utility>

#include "counters.h"
#include "shared.h"
#include "threads.h"

// `cpu/call_path.rs` knows these lines by a name that no file of a user has.
#line 12 "branchstat_launcher"

namespace branchstat::cpu {

template <class T>
inline T read_argument(const void* bytes) {
  alignas(T) unsigned char aligned[sizeof(T)];
  __builtin_memcpy(aligned, bytes, sizeof(T));
  return *reinterpret_cast<T*>(aligned);
}

template <class... Parameters, class Body, std::size_t... Index>
inline void unpack(Body body, std::index_sequence<Index...>) {
  unsigned starts[sizeof...(Index) + 1] = {};
  ((starts[Index + 1] = starts[Index] + (sizeof(Parameters) + 7) / 8), ...);
  body(read_argument<Parameters>(scheduler().job->arguments + starts[Index])...);
}

// Calls `body` with the launch's arguments.
template <class... Parameters, class Body>
inline void with_arguments(void (*)(Parameters...), Body body) {
  unpack<Parameters...>(body, std::index_sequence_for<Parameters...>{});
}

// Flattened, so that the compiler sees which results go unused. `MissingResult` relies on that.
template <auto kernel>
[[noreturn, gnu::flatten]] void run_thread() {
  with_arguments(kernel, [](auto... arguments) { kernel(arguments...); });
  scheduler().suspend(scheduler().ended, 0);
  __builtin_unreachable();
}

// Runs the block's threads one after another, until one of them waits.
template <auto kernel, class... Parameters>
inline void loop_over_threads(Parameters... arguments) {
  const uint3 size = blockDim;
  // Counting by the usual `blockIdx.x * blockDim.x + threadIdx.x`, as an int that cannot overflow,
  // shows the compiler that neighbouring threads touch neighbouring memory.
  const unsigned origin = blockIdx.x * blockDim.x;
  for (unsigned y = 0, z = 0; z < size.z; ++y == size.y ? y = 0, ++z : z) {
    for (unsigned done = 0; done < size.x;) {
      const int first = origin + done;
      const unsigned before_wrap = ~(unsigned(first) | 1u << 31) + 1;
      const int count = before_wrap < size.x - done ? before_wrap : size.x - done;
      for (int k = 0; k < count; ++k) {
        index_in_loop = {unsigned(first + k) - origin, y, z};
        left_loop = false, probes_passed = 0;
        kernel(arguments...);
        if (left_loop) return;
      }
      done += count;
    }
  }
}

template <auto kernel>
[[noreturn, gnu::flatten]] void run_blocks() {
  Scheduler& own = scheduler();
  const BlockJob& job = *own.job;
  blockDim = job.block_size, gridDim = job.grid_size;
  for (auto block = job.first_block; block < job.end_block; ++block) {
    const auto rows = block / gridDim.x;
    blockIdx = {unsigned(block % gridDim.x), unsigned(rows % gridDim.y), unsigned(rows / gridDim.y)};
    ++own.serial, own.block = block, own.atomics = 0, own.has_fibers = false;
    if (job.shared_spans != job.shared_spans_end || job.dynamic_shared_bytes) clear_shared(job);
    if (job.order) {
      own.random = job.order + block * 0x9e3779b97f4a7c15;
      own.make_fibers(0);
    } else {
      with_arguments(kernel, [](auto... arguments) { loop_over_threads<kernel>(arguments...); });
    }
    if (own.has_fibers) own.suspend(own.driver, 0);
  }
  switch_to(&own.ended.context, &own.caller.context);
  __builtin_unreachable();
}

// Even the plain loop has a stack of its own, so that a fault can abandon it.
template <auto kernel>
inline void enter(BlockJob* job) {
  static_assert(sizeof(Scheduler) <= 1 << 20, "`cpu/scheduler.rs` leaves it 1 MiB");
  Scheduler& own = *static_cast<Scheduler*>(job->arena);
  own.begin(job, run_thread<kernel>);
  const auto stack = [&](int number) { return job->stacks + (number + 1) * job->stack_bytes; };
  own.rounds.context = starting_at([] { scheduler().make_rounds(); }, stack(1));
  const Context driver = starting_at(run_blocks<kernel>, stack(0));
  switch_to(&own.caller.context, &driver);
}

}  // namespace branchstat::cpu

// Exports the entry point and the signature of the kernel that the host knows by `number`.
#define BRANCHSTAT_EXPORT(number, ...)                                                \
  extern "C" __attribute__((visibility("default"))) void branchstat_enter_##number(   \
      ::branchstat::cpu::BlockJob* job) {                                                  \
    ::branchstat::cpu::enter<&__VA_ARGS__>(job);                                      \
  }                                                                                   \
  extern "C" __attribute__((visibility("default")))                                   \
  const ::branchstat::signature::Of<decltype(&__VA_ARGS__)> branchstat_signature_##number = {};
