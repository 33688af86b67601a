// A block's `__shared__` memory, which is that of the system thread that runs the block.
#pragma once

#include "scheduler.h"

namespace branchstat::cpu {

// `__shared__` variables are thread-local, so each lies at a fixed distance from this one.
[[gnu::used]] inline thread_local char shared_origin;

// `extern __shared__ T name[];` is rewritten as a reference bound to this.
struct DynamicShared {
  // What an H100 gives a block. Matches `LIMITS` in `cpu/mod.rs`.
  static constexpr unsigned capacity = 227 * 1024;

  template <class Array>
  operator Array&() const {
    return *reinterpret_cast<Array*>(bytes());
  }

  static unsigned char* bytes() {
    // Allocated apart, so that threads which never use it do not pay for it.
    struct alignas(OnHost::alignment) Memory : OnHost {
      unsigned char bytes[capacity];
    };
    static thread_local struct Owner {
      Memory* memory = new Memory();
      ~Owner() { delete memory; }
    } owner;
    return owner.memory->bytes;
  }
};

// Calls `visit` with the address and size of each piece of the block's shared memory.
template <class Visit>
inline void visit_shared(const BlockJob& job, Visit visit) {
  const auto origin = reinterpret_cast<unsigned long>(&shared_origin);
  for (const SharedSpan* span = job.shared_spans; span != job.shared_spans_end; ++span)
    visit(origin + span->offset, span->bytes);
  if (job.dynamic_shared_bytes)
    visit(reinterpret_cast<unsigned long>(DynamicShared::bytes()), job.dynamic_shared_bytes);
}

// Without this, a block that reads what it never wrote would see another block's values.
[[gnu::noinline]] inline void clear_shared(const BlockJob& job) {
  visit_shared(job, [](unsigned long address, unsigned long bytes) {
    __builtin_memset(reinterpret_cast<void*>(address), 0, bytes);
  });
  // The compiler cannot see which variables were written.
  asm volatile("" ::: "memory");
}

inline bool is_shared(const void* pointer) {
  bool is_found = false;
  visit_shared(*scheduler().job, [&](unsigned long address, unsigned long bytes) {
    is_found |= reinterpret_cast<unsigned long>(pointer) - address < bytes;
  });
  return is_found;
}

}  // namespace branchstat::cpu
