// Running totals over a tile, or over the lanes that arrive together.
#pragma once

#include <cooperative_groups.h>

namespace cooperative_groups {

template <class T, class Combine = plus<T>>
T inclusive_scan(const coalesced_group& group, T value, Combine combine = {}) {
  for (unsigned distance = 1; distance < group.size(); distance *= 2) {
    const T earlier = group.shfl_up(value, distance);
    if (group.thread_rank() >= distance) value = combine(value, earlier);
  }
  return value;
}

template <class T, class Combine = plus<T>>
T exclusive_scan(const coalesced_group& group, T value, Combine combine = {}) {
  const T earlier = group.shfl_up(inclusive_scan(group, value, combine), 1);
  return group.thread_rank() == 0 ? T{} : earlier;
}

template <class T, class Combine = plus<T>>
T inclusive_scan(const warps_group& group, T value, Combine combine = {}) {
  group.team.pool(value, [&](auto of) {
    for (unsigned rank = 1; rank < group.team.count; ++rank) of(rank) = combine(of(rank), of(rank - 1));
  });
  return value;
}

template <class T, class Combine = plus<T>>
T exclusive_scan(const warps_group& group, T value, Combine combine = {}) {
  value = inclusive_scan(group, value, combine);
  group.team.pool(value, [&](auto of) {
    for (unsigned rank = group.team.count - 1; rank > 0; --rank) of(rank) = of(rank - 1);
    of(0) = T{};
  });
  return value;
}

}  // namespace cooperative_groups
