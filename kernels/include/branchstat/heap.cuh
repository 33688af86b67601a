// `malloc` and `free` for kernels, on both back ends. `crates/device/src/client/heap.rs` says why
// we have our own.
//
// Memory is handed out in units of 16 bytes, at first by moving a cursor. Freed units are marked in
// a bitmap, which is searched once the cursor has passed the end. A heap of zeros is empty.
#ifndef BRANCHSTAT_HEAP_CUH
#define BRANCHSTAT_HEAP_CUH

namespace branchstat::heap {

using u64 = unsigned long long;
constexpr u64 unit_bytes = 16;

// It is followed by the bitmap, and then by the units.
struct Heap {
  u64 cursor, used;
};

struct Buffer {
  Heap* heap;
  u64 bytes;
};

// The unit before each block. It names its heap, since a kernel of another module may free it.
struct Header {
  Heap* heap;
  unsigned first, units;
};

}  // namespace branchstat::heap

// The host sets it before each launch. On the CPU it exists only if the module uses the heap.
#ifdef BRANCHSTAT_CPU
namespace branchstat::cpu {
inline heap::Buffer branchstat_heap;
}
using branchstat::cpu::branchstat_heap;
#else
__constant__ branchstat::heap::Buffer branchstat_heap;
#endif

namespace branchstat::heap {

__device__ inline u64 latest(const u64& word) { return *static_cast<const volatile u64*>(&word); }
__device__ inline u64* bitmap(Heap* heap) { return reinterpret_cast<u64*>(heap + 1); }

// The bits of the units from `first` to `end` that lie in the same word as the first.
__device__ inline u64 mask(u64 first, u64 end) {
  return (end - first < 64 ? (1ull << (end - first)) - 1 : ~0ull) << first % 64;
}

__device__ inline void release(Heap* heap, u64 first, u64 end) {
  for (u64 at = first; at < end; at = at / 64 * 64 + 64)
    atomicOr(bitmap(heap) + at / 64, mask(at, end));
}

// Takes all of these units, or else none.
__device__ inline bool claim(Heap* heap, u64 first, u64 end) {
  for (u64 at = first; at < end; at = at / 64 * 64 + 64) {
    const u64 wanted = mask(at, end), taken = atomicAnd(bitmap(heap) + at / 64, ~wanted) & wanted;
    if (taken == wanted) continue;
    atomicOr(bitmap(heap) + at / 64, taken);
    release(heap, first, at);
    return false;
  }
  return true;
}

// Claims freed units, from `at` on and round again. Gives the first, or `total` if there is no room.
__device__ inline u64 search(Heap* heap, u64 at, u64 units, u64 total) {
  for (u64 seen = 0, found = 0; seen < 2 * total;) {
    if (at == total) at = found = 0;
    const u64 word = latest(bitmap(heap)[at / 64]) >> at % 64, unlike = word & 1 ? ~word : word;
    u64 step = unlike ? __ffsll(unlike) - 1 : 64 - at % 64;
    if (word & 1 && found + step > units) step = units - found;
    found = word & 1 ? found + step : 0;
    at += step, seen += step;
    if (found < units) continue;
    if (claim(heap, at - units, at)) return at - units;
    found = 0;
  }
  return total;
}

__device__ inline void* allocate(u64 bytes, u64 alignment) {
  Heap* const heap = branchstat_heap.heap;
  // A static initialiser runs before there is a heap.
  if (!heap) return nullptr;
  const u64 total = (branchstat_heap.bytes - sizeof(Heap)) / (128 * unit_bytes + 16) * 128;
  if (alignment < unit_bytes) alignment = unit_bytes;
  const u64 units = (bytes + unit_bytes - 1) / unit_bytes + alignment / unit_bytes;
  if (bytes > total * unit_bytes || latest(heap->used) + units > total) return nullptr;

  u64 first = atomicAdd(&heap->cursor, units);
  if (first + units > total) {
    release(heap, first, total);
    first = search(heap, first % total, units, total);
    if (first == total) return nullptr;
    __threadfence();
  }
  atomicAdd(&heap->used, units);
  const u64 start = reinterpret_cast<u64>(bitmap(heap) + total / 64) + first * unit_bytes;
  Header* const block = reinterpret_cast<Header*>((start + alignment) / alignment * alignment);
  block[-1] = {heap, unsigned(first), unsigned(units)};
  return block;
}

__device__ inline void deallocate(void* block) {
  if (!block) return;
  const Header header = static_cast<Header*>(block)[-1];
  __threadfence();
  release(header.heap, header.first, u64(header.first) + header.units);
  atomicAdd(&header.heap->used, -u64(header.units));
}

}  // namespace branchstat::heap

#ifndef BRANCHSTAT_CPU

// The pass calls these in place of CUDA's. The kernel only keeps the compiler from dropping them.
extern "C" {
__device__ __noinline__ void* branchstat_malloc(size_t bytes) {
  return branchstat::heap::allocate(bytes, 0);
}
__device__ __noinline__ void* branchstat_aligned_malloc(size_t bytes, size_t alignment) {
  return branchstat::heap::allocate(bytes, alignment);
}
__device__ __noinline__ void branchstat_free(void* block) { branchstat::heap::deallocate(block); }
__global__ void branchstat_keep(void** to) {
  to[0] = (void*)branchstat_malloc, to[1] = (void*)branchstat_aligned_malloc;
  to[2] = (void*)branchstat_free;
}
}

#endif
#endif  // BRANCHSTAT_HEAP_CUH
