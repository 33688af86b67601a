// A header as real programs have them: host and device code side by side.
#ifndef HELPERS_H
#define HELPERS_H

#include <iostream>
#include <limits>
#include <string>
#include <vector>

#define HOST_DEVICE __host__ __device__
#define SQUARE_ROOT sqrtf
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define WIDTH 2 + 2

const float kScale = 0.5f;
constexpr float kLargest = std::numeric_limits<float>::max();

struct Pair {
  float a, b;

  HOST_DEVICE Pair operator/(float divisor) const { return {a / divisor, b / divisor}; }
  std::string describe() const { return std::to_string(a) + ", " + std::to_string(b); }
};

template <class A, class B>
HOST_DEVICE constexpr bool is_wider() {
  return sizeof(A) > sizeof(B);
}

HOST_DEVICE constexpr int halved_up(int n) { return n % 2 ? n / 2 + 1 : n / 2; }

inline void report(const std::vector<float>& values) {
  for (float value : values)
    if (value != value) std::cout << "NaN\n";
}

#endif
