// Has `malloc` and `new` take from the module's heap, and give null when it is full, as on a GPU.
#pragma once

#include <branchstat/heap.cuh>
#include <cstdlib>
#include <new>

[[gnu::noinline]] inline void* branchstat_malloc(std::size_t bytes, std::size_t alignment = 0) {
  return branchstat::heap::allocate(bytes, alignment);
}
[[gnu::noinline]] inline void branchstat_free(void* block) { branchstat::heap::deallocate(block); }

namespace std {
using ::branchstat_free;
using ::branchstat_malloc;
}  // namespace std

#define malloc(...) branchstat_malloc(__VA_ARGS__)
#define free(...) branchstat_free(__VA_ARGS__)

// These are always inlined, so that a module which allocates nothing has no heap, and so that the
// system's own never take their place.
#define BRANCHSTAT_OPERATORS(make, destroy)                                                       \
  [[gnu::always_inline]] inline void* operator make(std::size_t bytes) {                          \
    return branchstat_malloc(bytes);                                                              \
  }                                                                                               \
  [[gnu::always_inline]] inline void* operator make(std::size_t bytes, std::align_val_t to) {     \
    return branchstat_malloc(bytes, std::size_t(to));                                             \
  }                                                                                               \
  [[gnu::always_inline]] inline void* operator make(std::size_t bytes,                            \
                                                    const std::nothrow_t&) noexcept {             \
    return branchstat_malloc(bytes);                                                              \
  }                                                                                               \
  BRANCHSTAT_DELETE(destroy, void* block)                                                         \
  BRANCHSTAT_DELETE(destroy, void* block, std::size_t)                                            \
  BRANCHSTAT_DELETE(destroy, void* block, std::align_val_t)                                       \
  BRANCHSTAT_DELETE(destroy, void* block, std::size_t, std::align_val_t)
#define BRANCHSTAT_DELETE(destroy, ...) \
  [[gnu::always_inline]] inline void operator destroy(__VA_ARGS__) noexcept { branchstat_free(block); }

BRANCHSTAT_OPERATORS(new, delete)
BRANCHSTAT_OPERATORS(new[], delete[])
#undef BRANCHSTAT_DELETE
#undef BRANCHSTAT_OPERATORS
