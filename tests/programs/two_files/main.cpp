// two_files SEED DIVISOR: searches 1,000 numbers on two streams, and checks the GPU's answers.
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "search.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const unsigned n = 1000, first = std::strtoull(argv[1], nullptr, 10) % 10000;
  const unsigned divisor = std::atoi(argv[2]);

  unsigned* found;
  if (cudaError_t error = cudaMallocManaged(&found, 2 * sizeof *found)) {
    std::fprintf(stderr, "CUDA did not start: %s\n", cudaGetErrorString(error));
    return 3;
  }
  found[0] = found[1] = 0;
  cudaStream_t streams[2];
  for (cudaStream_t& stream : streams) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  find_multiples(first, n, divisor, found, streams[0]);
  find_squares(first, n, found + 1, streams[1]);

  unsigned multiples = 0, squares = 0;
  for (unsigned number = first; number < first + n; ++number) {
    multiples += number % divisor == 0;
    squares += std::fmod(std::sqrt(number), 1) == 0;
  }
  const bool is_right =
      cudaDeviceSynchronize() == cudaSuccess && found[0] == multiples && found[1] == squares;
  std::printf("%u multiples and %u squares: %s\n", found[0], found[1],
              is_right ? "right" : "wrong");
  return cudaDeviceReset() == cudaSuccess && is_right ? 0 : 1;
}
