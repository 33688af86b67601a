// Products of matrices of small whole numbers, which every format holds exactly. Each warp of a
// block of 128 threads makes its own.
#include <mma.h>

#include "expect.cuh"

#if __CUDA_ARCH__ >= 800
using namespace nvcuda;

__device__ int left(int row, int step) { return (row + 2 * step + threadIdx.x / 32) % 5 - 2; }
__device__ int right(int step, int column) { return (3 * step + column) % 7 - 3; }

template <int m, int n, int k, class Format, class Stored, class Sum>
__device__ void multiply() {
  __shared__ __align__(32) struct {
    Stored a[m * k], b[k * n];
    Sum c[m * n];
  } matrices[4];
  auto& own = matrices[threadIdx.x / 32];
  const int lane = threadIdx.x % 32;
  for (int at = lane; at < m * k; at += 32) own.a[at] = float(left(at / k, at % k));
  for (int at = lane; at < k * n; at += 32) own.b[at] = float(right(at % k, at / k));
  for (int at = lane; at < m * n; at += 32) own.c[at] = float(at % 11);
  __syncwarp();

  wmma::fragment<wmma::matrix_a, m, n, k, Format, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, m, n, k, Format, wmma::col_major> b;
  wmma::fragment<wmma::accumulator, m, n, k, Sum> c, d;
  wmma::load_matrix_sync(a, own.a, k);
  wmma::load_matrix_sync(b, own.b, k);
  wmma::load_matrix_sync(c, own.c, n, wmma::mem_row_major);
  wmma::fill_fragment(d, Sum(1.f));
  wmma::mma_sync(d, a, b, d);
  for (int element = 0; element < d.num_elements; ++element) d.x[element] += c.x[element];
  __syncwarp();
  wmma::store_matrix_sync(own.c, d, m, wmma::mem_col_major);
  __syncwarp();

  for (int at = lane; at < m * n; at += 32) {
    const int row = at % m, column = at / m;
    int expected = 1 + (row * n + column) % 11;
    for (int step = 0; step < k; ++step) expected += left(row, step) * right(step, column);
    EXPECT(float(own.c[at]) == expected);
  }
}
#endif

__global__ void check() {
#if __CUDA_ARCH__ >= 800
  multiply<16, 16, 16, half, half, float>();
  multiply<32, 8, 16, half, half, half>();
  multiply<8, 32, 16, __nv_bfloat16, __nv_bfloat16, float>();
  multiply<16, 16, 16, signed char, signed char, int>();
  multiply<16, 16, 8, wmma::precision::tf32, float, float>();
  multiply<8, 8, 4, double, double, double>();
  EXACT(wmma::__float_to_tf32(1 + 0x1p-11f), 1 + 0x1p-10f);
#endif
}
