// The GPU back end's own kernels. Each does in one launch what would otherwise take one for each run.

using u32 = unsigned;
using u64 = unsigned long long;

// Mirrors `Stripes` in `crates/device/src/gpu/service.rs`.
struct Stripes {
  u64* words;
  u64* sums;
  u32 count, stride, used;
};

// Adds up each set of stripes, and clears it for the next launch. One block for each set.
extern "C" __global__ void gather(const Stripes* sets) {
  const Stripes set = sets[blockIdx.x];
  for (u32 i = threadIdx.x; i < set.count * set.used; i += blockDim.x) {
    u64& word = set.words[i / set.used * set.stride + i % set.used];
    if (const u64 value = word) {
      atomicAdd(set.sums + i % set.used, value);
      word = 0;
    }
  }
}

// Mirrors `Transfer` in `crates/device/src/gpu/service.rs`. Both ends are aligned to 16 bytes.
struct Transfers {
  struct {
    char* to;
    const char* from;  // null for zeros
    u64 bytes;
  } list[128];
};

// One row of blocks for each transfer.
extern "C" __global__ void transfer(const Transfers transfers) {
  const auto [to, from, bytes] = transfers.list[blockIdx.y];
  const u32 first = blockIdx.x * blockDim.x + threadIdx.x;
  for (u64 i = first; i < bytes / 16; i += gridDim.x * blockDim.x)
    reinterpret_cast<uint4*>(to)[i] = from ? reinterpret_cast<const uint4*>(from)[i] : uint4{};
  const u64 rest = bytes / 16 * 16 + first;
  if (rest < bytes) to[rest] = from ? from[rest] : 0;
}
