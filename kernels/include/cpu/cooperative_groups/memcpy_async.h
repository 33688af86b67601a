// Copies that a group makes together. Each thread's share is done at once, so a wait only meets.
#pragma once

#include <cooperative_groups.h>
#include <cuda/aligned_size.h>

namespace cooperative_groups {

template <class Group>
void memcpy_async(const Group& group, void* to, const void* from, size_t bytes) {
  branchstat::cpu::copy_as_group(group, to, from, bytes);
}

// This form counts in elements.
template <class Group, class T>
void memcpy_async(const Group& group, T* to, size_t room, const T* from, size_t count) {
  branchstat::cpu::copy_as_group(group, to, from, min(room, count) * sizeof(T));
}

template <class Group>
void wait(const Group& group) {
  group.sync();
}

template <unsigned Stages, class Group>
void wait_prior(const Group& group) {
  group.sync();
}

}  // namespace cooperative_groups
