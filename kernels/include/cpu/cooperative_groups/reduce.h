// The total over a tile, or over the lanes that arrive together. Every lane gets it.
#pragma once

#include <cooperative_groups/scan.h>

namespace cooperative_groups {

template <class T, class Combine>
T reduce(const coalesced_group& group, T value, Combine combine) {
  return group.shfl(inclusive_scan(group, value, combine), group.size() - 1);
}

// Pairs lanes as the GPU does, so that floats round alike.
template <unsigned Size, class Parent, class T, class Combine>
T reduce(const thread_block_tile<Size, Parent>& tile, T value, Combine combine) {
  if constexpr (Size > 32) {
    value = reduce(tiled_partition<32>(tile), value, combine);
    tile.team.pool(value, [&](auto of) {
      for (unsigned flip = Size / 2; flip >= 32; flip /= 2)
        for (unsigned rank = 0; rank < flip; rank += 32) of(rank) = combine(of(rank), of(rank + flip));
    });
    return tile.shfl(value, 0);
  } else {
    for (unsigned flip = Size / 2; flip > 0; flip /= 2) value = combine(value, tile.shfl_xor(value, flip));
    return value;
  }
}

}  // namespace cooperative_groups
