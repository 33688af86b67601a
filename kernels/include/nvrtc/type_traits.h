// Stands in for <cuda/std/type_traits> with the two traits that <curand_kernel.h> uses. The real
// one is slow to compile, needs an NVRTC of its own version, and declares int64_t as long long,
// which contradicts standard.h.
#pragma once

namespace cuda::std {

template <bool Condition, class T = void>
struct enable_if {};
template <class T>
struct enable_if<true, T> {
  using type = T;
};

template <class A, class B>
struct is_same {
  static constexpr bool value = false;
};
template <class T>
struct is_same<T, T> {
  static constexpr bool value = true;
};

}  // namespace cuda::std
