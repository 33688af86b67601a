// Tensor cores' matrix functions. CUDA does not say which lane holds which element of a fragment;
// here they are dealt out by rows.
#pragma once

#include "cuda_bf16.h"
#include "team.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };
namespace precision {
struct tf32;
}

// To the nearest of 10 bits of fraction, and at a tie away from zero.
inline float __float_to_tf32(float x) {
  return isfinite(x) ? __uint_as_float((__float_as_uint(x) + 0x1000) & ~0x1fffu) : x;
}

template <class Use, int m, int n, int k, class T, class Layout = void>
struct fragment {
  static constexpr bool is_tf32 = std::is_same_v<T, precision::tf32>;
  using element_type = std::conditional_t<is_tf32, float, T>;
  using storage_element_type = element_type;
  static constexpr int rows = std::is_same_v<Use, matrix_b> ? k : m;
  static constexpr int columns = std::is_same_v<Use, matrix_a> ? k : n;
  // As on the GPU, factors in half precision hold elements more than once.
  static constexpr bool repeats = std::is_same_v<T, __half> && !std::is_same_v<Use, accumulator>;
  static constexpr int num_elements = repeats ? 16 : rows * columns / 32;
  static constexpr int num_storage_elements = num_elements;

  element_type x[num_elements];
};

}  // namespace nvcuda::wmma

namespace branchstat::cpu {

// Calls `visit` with each of the lane's elements, and where it is in memory.
template <class Fragment, class Visit>
inline void each_element(Fragment& part, size_t stride, bool is_by_rows, Visit visit) {
  __syncwarp();
  for (int own = 0; own < part.num_elements; ++own) {
    const int at = lane() * part.num_elements + own;
    const size_t row = at / part.columns % part.rows, column = at % part.columns;
    visit(part.x[own], is_by_rows ? row * stride + column : column * stride + row);
  }
  __syncwarp();
}

template <class Fragment>
inline double wide_element(const Fragment& part, int at) {
  const auto x = part.x[at % part.num_elements];
  if constexpr (std::is_same_v<decltype(x), const __half>) return __half2float(x);
  else if constexpr (std::is_same_v<decltype(x), const __nv_bfloat16>) return __bfloat162float(x);
  else if constexpr (Fragment::is_tf32) return __uint_as_float(__float_as_uint(x) & ~0x1fffu);
  else return x;
}

template <class T>
inline T accumulated(double sum, bool saturates) {
  const double highest = std::is_same_v<T, __half> ? 65504 : std::is_same_v<T, float> ? FLT_MAX : DBL_MAX;
  if constexpr (std::is_same_v<T, int>) return saturates ? saturate_to<int>(sum) : int((long long)sum);
  if (saturates) sum = sum != sum ? 0 : fmin(fmax(sum, -highest), highest);
  if constexpr (std::is_same_v<T, __half>) return __double2half(sum);
  else return T(sum);
}

}  // namespace branchstat::cpu

namespace nvcuda::wmma {

template <class Fragment>
void fill_fragment(Fragment& part, const typename Fragment::element_type& value) {
  for (auto& element : part.x) element = value;
}

template <class Fragment>
void load_matrix_sync(Fragment& part, const typename Fragment::element_type* from, unsigned stride,
                      layout_t layout) {
  branchstat::cpu::each_element(part, stride, layout == mem_row_major,
                                [&](auto& element, size_t at) { element = from[at]; });
}

template <class Use, int m, int n, int k, class T, class Layout, class Element>
void load_matrix_sync(fragment<Use, m, n, k, T, Layout>& part, const Element* from, unsigned stride) {
  static_assert(!std::is_void_v<Layout>, "an accumulator is loaded with a layout");
  load_matrix_sync(part, from, stride, std::is_same_v<Layout, row_major> ? mem_row_major : mem_col_major);
}

template <class Fragment>
void store_matrix_sync(typename Fragment::element_type* to, const Fragment& part, unsigned stride,
                       layout_t layout) {
  branchstat::cpu::each_element(part, stride, layout == mem_row_major,
                                [&](auto element, size_t at) { to[at] = element; });
}

// d = a * b + c. Each sum is made in double, and rounded once.
template <class Result, class Left, class Right, class Addend>
void mma_sync(Result& d, const Left& a, const Right& b, const Addend& c, bool saturates = false) {
  using namespace branchstat::cpu;
  struct Operands {
    Result& d;
    const Left& a;
    const Right& b;
    const Addend& c;
  } own = {d, a, b, c};
  Team::tile(32).pool(own, [&](auto of) {
    constexpr int depth = Left::columns, width = Result::columns;
    double left[Left::rows * depth], right[depth * width];
    for (int at = 0; at < Left::rows * depth; ++at) left[at] = wide_element(of(at / a.num_elements).a, at);
    for (int at = 0; at < depth * width; ++at) right[at] = wide_element(of(at / b.num_elements).b, at);
    for (int at = 0; at < Result::rows * width; ++at) {
      const Operands& holder = of(at / d.num_elements);
      double sum = wide_element(holder.c, at);
      for (int step = 0; step < depth; ++step)
        sum = fma(left[at / width * depth + step], right[step * width + at % width], sum);
      holder.d.x[at % d.num_elements] = accumulated<typename Result::element_type>(sum, saturates);
    }
  });
}

}  // namespace nvcuda::wmma
