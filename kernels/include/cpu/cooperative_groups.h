// Cooperative groups within a block: the block itself, its tiles, and the lanes that arrive together.
#pragma once

#include "team.h"

#define BRANCHSTAT_LACKS_GRID_BARRIERS \
  __attribute__((unavailable("the CPU back end lacks grid barriers; run this kernel on a GPU")))

namespace cooperative_groups {

// Either the whole block, or some lanes of the calling thread's warp.
class thread_group {
 public:
  explicit thread_group(unsigned lanes) : lanes(lanes) {}

  unsigned size() const { return lanes ? __builtin_popcount(lanes) : block_size(); }
  unsigned num_threads() const { return size(); }
  unsigned thread_rank() const { return lanes ? rank_of(branchstat::cpu::lane()) : block_rank(); }
  void sync() const { lanes ? __syncwarp(lanes) : __syncthreads(); }

  // The lanes of the caller's part, when the group is cut into parts of this size.
  unsigned lanes_of_tile(unsigned tile_size) const {
    if (tile_size > 32 || (tile_size & (tile_size - 1)) || !tile_size)
      branchstat::cpu::fault("a tile's size must be a power of two, up to 32");
    const unsigned among = lanes ? lanes : ~0u, lane = branchstat::cpu::lane();
    const unsigned tile = __builtin_popcount(among & ((1u << lane) - 1)) / tile_size;
    unsigned found = 0, rank = 0;
    for (unsigned other = 0; other < 32; ++other)
      if (among >> other & 1 && rank++ / tile_size == tile) found |= 1u << other;
    return found;
  }

 protected:
  static unsigned block_size() { return blockDim.x * blockDim.y * blockDim.z; }
  static unsigned block_rank() {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  }
  unsigned rank_of(unsigned lane) const { return __builtin_popcount(lanes & ((1u << lane) - 1)); }

  // 0 for the whole block.
  unsigned lanes;
};

struct thread_block : thread_group {
  thread_block() : thread_group(0) {}

  static unsigned size() { return block_size(); }
  static unsigned num_threads() { return block_size(); }
  static unsigned thread_rank() { return block_rank(); }
  [[gnu::always_inline]] static void sync() { __syncthreads(); }
  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 group_dim() { return blockDim; }
  static dim3 dim_threads() { return blockDim; }
};

class coalesced_group : public thread_group {
 public:
  explicit coalesced_group(unsigned lanes, unsigned rank = 0, unsigned count = 1)
      : thread_group(lanes), rank_among_groups(rank), group_count(count) {}

  unsigned meta_group_rank() const { return rank_among_groups; }
  unsigned meta_group_size() const { return group_count; }

  // A value of any size crosses in pieces.
  template <class T>
  T shfl(T value, unsigned rank) const {
    unsigned rest = lanes;
    for (rank %= size(); rank; --rank) rest &= rest - 1;
    unsigned long long words[(sizeof(T) + 7) / 8] = {};
    __builtin_memcpy(words, &value, sizeof value);
    for (auto& word : words) word = branchstat::cpu::shuffle(lanes, word, __builtin_ctz(rest));
    __builtin_memcpy(&value, words, sizeof value);
    return value;
  }
  template <class T>
  T shfl_down(T value, unsigned delta) const {
    return shfl(value, thread_rank() + (thread_rank() + delta < size() ? delta : 0));
  }
  template <class T>
  T shfl_up(T value, unsigned delta) const {
    return shfl(value, thread_rank() - (thread_rank() >= delta ? delta : 0));
  }
  template <class T>
  T shfl_xor(T value, unsigned flip) const {
    return shfl(value, (thread_rank() ^ flip) < size() ? thread_rank() ^ flip : thread_rank());
  }

  int any(int predicate) const { return __any_sync(lanes, predicate); }
  int all(int predicate) const { return __all_sync(lanes, predicate); }
  unsigned ballot(int predicate) const { return by_rank(__ballot_sync(lanes, predicate)); }
  template <class T>
  unsigned match_any(T value) const {
    return by_rank(__match_any_sync(lanes, value));
  }
  template <class T>
  unsigned match_all(T value, int& same) const {
    return by_rank(__match_all_sync(lanes, value, &same));
  }

  template <class Label>
  coalesced_group those_with(Label label) const {
    return coalesced_group(__match_any_sync(lanes, label));
  }

 private:
  unsigned by_rank(unsigned some_lanes) const {
    unsigned ranks = 0;
    for (; some_lanes; some_lanes &= some_lanes - 1) ranks |= 1u << rank_of(__builtin_ctz(some_lanes));
    return ranks;
  }

  unsigned rank_among_groups, group_count;
};

inline coalesced_group tiled_partition(const thread_group& parent, unsigned size) {
  const unsigned lanes = parent.lanes_of_tile(size);
  return coalesced_group(lanes, parent.thread_rank() / size, (parent.size() + size - 1) / size);
}

// A tile of several warps.
class warps_group {
 public:
  warps_group(unsigned size, unsigned rank, unsigned count)
      : team(branchstat::cpu::Team::tile(size)), rank_among_groups(rank), group_count(count) {}

  unsigned meta_group_rank() const { return rank_among_groups; }
  unsigned meta_group_size() const { return group_count; }
  void sync() const { team.sync(); }

  template <class T>
  T shfl(T value, unsigned rank) const {
    return team.broadcast(value, rank % team.count);
  }
  int any(int predicate) const {
    team.pool(predicate, [&](auto of) {
      for (unsigned other = 1; other < team.count; ++other) of(0) |= of(other);
    });
    return shfl(predicate, 0) != 0;
  }
  int all(int predicate) const { return !any(!predicate); }

  branchstat::cpu::Team team;

 private:
  unsigned rank_among_groups, group_count;
};

template <unsigned Size>
using tile_base = std::conditional_t<(Size > 32), warps_group, coalesced_group>;

template <unsigned Size, class Parent = void>
struct thread_block_tile : tile_base<Size> {
  static_assert(Size && !(Size & (Size - 1)), "a tile's size must be a power of two");

  explicit thread_block_tile(const tile_base<Size>& threads) : tile_base<Size>(threads) {}
  template <class Other>
  thread_block_tile(const thread_block_tile<Size, Other>& tile) : tile_base<Size>(tile) {}

  static constexpr unsigned size() { return Size; }
  static constexpr unsigned num_threads() { return Size; }
  static unsigned thread_rank() { return branchstat::cpu::scheduler().rank() % Size; }
};

template <unsigned Size, class Parent>
thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
  using Tile = thread_block_tile<Size, Parent>;
  const unsigned rank = parent.thread_rank() / Size, count = (parent.size() + Size - 1) / Size;
  if constexpr (Size > 32) return Tile({Size, rank, count});
  else if constexpr (std::is_base_of_v<thread_group, Parent>) return Tile(tiled_partition(parent, Size));
  else return Tile(coalesced_group(thread_block().lanes_of_tile(Size), rank, count));
}

// What older cards need for tiles of several warps.
template <unsigned MaxBlockSize = 1024>
struct block_tile_memory {};

struct grid_group {
  static unsigned long long num_blocks() { return 1ull * gridDim.x * gridDim.y * gridDim.z; }
  static unsigned long long block_rank() {
    return blockIdx.x + gridDim.x * (blockIdx.y + 1ull * gridDim.y * blockIdx.z);
  }
  static unsigned long long size() { return num_blocks() * thread_block::size(); }
  static unsigned long long num_threads() { return size(); }
  static unsigned long long thread_rank() {
    return block_rank() * thread_block::size() + thread_block::thread_rank();
  }
  static dim3 block_index() { return blockIdx; }
  static dim3 dim_blocks() { return gridDim; }
  static dim3 group_dim() { return gridDim; }
  BRANCHSTAT_LACKS_GRID_BARRIERS void sync() const;
};

inline thread_block this_thread_block() { return {}; }
template <unsigned MaxBlockSize>
thread_block this_thread_block(block_tile_memory<MaxBlockSize>&) {
  return {};
}
inline grid_group this_grid() { return {}; }
inline thread_block_tile<1> this_thread() { return tiled_partition<1>(thread_block()); }
inline coalesced_group coalesced_threads() { return coalesced_group(__activemask()); }

template <class Label>
coalesced_group labeled_partition(const coalesced_group& parent, Label label) {
  return parent.those_with(label);
}
inline coalesced_group binary_partition(const coalesced_group& parent, bool side) {
  return parent.those_with(int(side));
}

template <class Group>
[[gnu::always_inline]] inline void sync(const Group& group) {
  group.sync();
}
BRANCHSTAT_LACKS_GRID_BARRIERS void sync(const grid_group&);

template <class Group>
auto thread_rank(const Group& group) {
  return group.thread_rank();
}
template <class Group>
auto group_size(const Group& group) {
  return group.size();
}

#define BRANCHSTAT_OPERATION(name, result)          \
  template <class T>                                \
  struct name {                                     \
    T operator()(T a, T b) const { return result; } \
  };
BRANCHSTAT_OPERATION(plus, a + b)
BRANCHSTAT_OPERATION(less, b < a ? b : a)
BRANCHSTAT_OPERATION(greater, a < b ? b : a)
BRANCHSTAT_OPERATION(bit_and, a & b)
BRANCHSTAT_OPERATION(bit_or, a | b)
BRANCHSTAT_OPERATION(bit_xor, a ^ b)
#undef BRANCHSTAT_OPERATION

}  // namespace cooperative_groups
