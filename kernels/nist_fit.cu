// Fits three of NIST's reference problems, each thread from its own random start. The models are
// named after their files in data/nist, where b[0] is called b1.
#include <curand_kernel.h>

#include "levenberg_marquardt.cuh"

// y = b1 (1 - exp(-b2 x))
struct BoxBOD {
  static constexpr int size = 2;
  static __device__ double value(double x, const double* b, double* gradient) {
    const double decay = exp(-b[1] * x);
    gradient[0] = 1 - decay;
    gradient[1] = b[0] * x * decay;
    return b[0] * (1 - decay);
  }
};

// y = (b1 / b2) exp(-((x - b3) / b2)^2 / 2)
struct Eckerle4 {
  static constexpr int size = 3;
  static __device__ double value(double x, const double* b, double* gradient) {
    const double z = (x - b[2]) / b[1], bell = exp(-z * z / 2) / b[1], y = b[0] * bell;
    gradient[0] = bell;
    gradient[1] = y * (z * z - 1) / b[1];
    gradient[2] = y * z / b[1];
    return y;
  }
};

// y = b1 / (1 + exp(b2 - b3 x))^(1 / b4)
struct Rat43 {
  static constexpr int size = 4;
  static __device__ double value(double x, const double* b, double* gradient) {
    const double growth = exp(b[1] - b[2] * x), log_base = log1p(growth);
    const double share = exp(-log_base / b[3]), y = b[0] * share;
    gradient[0] = share;
    gradient[1] = -y * growth / ((1 + growth) * b[3]);
    gradient[2] = -x * gradient[1];
    gradient[3] = y * log_base / (b[3] * b[3]);
    return y;
  }
};

// Runs n fits. Each starts from `guess`, with every parameter multiplied by its own log-uniform
// factor between 1 / spread and spread. Fit i leaves its parameters in row i of `fitted`, and its
// residual sum of squares in rss[i].
template <class Model>
__global__ void fit(double* fitted, double* rss, int n, const double* x, const double* y,
                    int points, const double* guess, double spread, int max_iterations,
                    unsigned long long seed) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;

  curandStatePhilox4_32_10_t random;
  curand_init(seed, i, 0, &random);
  double b[Model::size];
  for (int j = 0; j < Model::size; ++j) {
    b[j] = guess[j] * pow(spread, 2 * curand_uniform_double(&random) - 1);
  }

  rss[i] = levenberg_marquardt<Model>(x, y, points, b, max_iterations);
  for (int j = 0; j < Model::size; ++j) fitted[i * Model::size + j] = b[j];
}
