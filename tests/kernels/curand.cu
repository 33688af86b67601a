// cuRAND's device API. Expected values are from NVIDIA's cuRAND 10.4, compiled for the host.
#include <branchstat.cuh>
#include <curand_kernel.h>

#include "expect.cuh"

// One row of data/curand.csv. Each kind of draw starts from a fresh state.
template <class State>
__device__ void write_row(unsigned long long seed, unsigned long long subsequence,
                          unsigned long long offset, unsigned* integers, double* reals) {
  State fresh;
  curand_init(seed, subsequence, offset, &fresh);
  State state = fresh;
  for (int i = 0; i < 5; ++i) integers[i] = curand(&state);
  state = fresh;
  reals[0] = curand_uniform(&state);
  state = fresh;
  reals[1] = curand_uniform_double(&state);
  state = fresh;
  reals[2] = curand_normal(&state);
  reals[3] = curand_normal(&state);
}

__global__ void xorwow(unsigned long long seed, unsigned long long subsequence,
                       unsigned long long offset, unsigned* integers, double* reals) {
  write_row<curandStateXORWOW_t>(seed, subsequence, offset, integers, reals);
}

__global__ void philox(unsigned long long seed, unsigned long long subsequence,
                       unsigned long long offset, unsigned* integers, double* reals) {
  write_row<curandStatePhilox4_32_10_t>(seed, subsequence, offset, integers, reals);
}

static_assert(sizeof(curandState) == 48 && alignof(curandState) == 8);
static_assert(sizeof(curandStatePhilox4_32_10_t) == 64);
static_assert(alignof(curandStatePhilox4_32_10_t) == 16);

// The GPU draws single-precision normals with its fast sine and cosine.
constexpr double fast_error = 2e-5, double_error = 1e-13;

__device__ void xorwow_draws(int zero) {
  curandState xorwow;
  curand_init(11 + zero, 2, 3, &xorwow);
  WITHIN(curand_normal(&xorwow), -0.138950139f, fast_error);
  WITHIN(curand_normal(&xorwow), 0.269683331f, fast_error);
  WITHIN(curand_normal(&xorwow), 1.22272956f, fast_error);
  WITHIN(curand_log_normal(&xorwow, 0.1f, 0.5f), 1.88531852f, fast_error);
  WITHIN(curand_log_normal(&xorwow, 0.1f, 0.5f), 1.07764375f, fast_error);
  WITHIN(curand_normal_double(&xorwow), 0.84305456712434768, double_error);
  WITHIN(curand_normal_double(&xorwow), 0.60399689255217182, double_error);
  WITHIN(curand_normal_double(&xorwow), 0.15345810486191028, double_error);
  WITHIN(curand_log_normal_double(&xorwow, 0.1, 0.5), 0.9028243915815467, double_error);
  WITHIN(curand_log_normal_double(&xorwow, 0.1, 0.5), 1.6853157627236421, double_error);
  auto normal2 = curand_normal2(&xorwow);
  WITHIN(normal2.x, -0.399491221f, fast_error);
  WITHIN(normal2.y, -0.329391241f, fast_error);
  auto normal2_double = curand_normal2_double(&xorwow);
  WITHIN(normal2_double.x, -0.78238106171302035, double_error);
  WITHIN(normal2_double.y, 1.2368563709112759, double_error);
  auto log_normal2 = curand_log_normal2(&xorwow, 0.1f, 0.5f);
  WITHIN(log_normal2.x, 0.815967321f, fast_error);
  WITHIN(log_normal2.y, 2.13923335f, fast_error);
  auto log_normal2_double = curand_log_normal2_double(&xorwow, 0.1, 0.5);
  WITHIN(log_normal2_double.x, 1.8436077694213719, double_error);
  WITHIN(log_normal2_double.y, 1.013411837423045, double_error);
  EXACT(curand_uniform(&xorwow), 0.667024314f);
  EXACT(curand_uniform_double(&xorwow), 0.55788277630126881);
  EXACT(curand(&xorwow), 1984640242u);
}

__device__ void philox_draws(int zero) {
  curandStatePhilox4_32_10_t philox;
  curand_init(11 + zero, 2, 3, &philox);
  WITHIN(curand_normal(&philox), 0.550619543f, fast_error);
  WITHIN(curand_normal(&philox), -2.46389604f, fast_error);
  WITHIN(curand_normal(&philox), 1.81216145f, fast_error);
  WITHIN(curand_log_normal(&philox, 0.1f, 0.5f), 0.626927853f, fast_error);
  WITHIN(curand_log_normal(&philox, 0.1f, 0.5f), 0.783893824f, fast_error);
  WITHIN(curand_normal_double(&philox), -0.012240174806362573, double_error);
  WITHIN(curand_normal_double(&philox), -1.105159707439348, double_error);
  WITHIN(curand_normal_double(&philox), -1.3002644925422164, double_error);
  WITHIN(curand_log_normal_double(&philox, 0.1, 0.5), 1.045562698133649, double_error);
  WITHIN(curand_log_normal_double(&philox, 0.1, 0.5), 3.6265951234391189, double_error);
  auto normal2 = curand_normal2(&philox);
  WITHIN(normal2.x, 0.219217286f, fast_error);
  WITHIN(normal2.y, -0.324766487f, fast_error);
  auto normal2_double = curand_normal2_double(&philox);
  WITHIN(normal2_double.x, -0.43076048962595609, double_error);
  WITHIN(normal2_double.y, 0.10848084597285369, double_error);
  auto log_normal2 = curand_log_normal2(&philox, 0.1f, 0.5f);
  WITHIN(log_normal2.x, 0.764853597f, fast_error);
  WITHIN(log_normal2.y, 0.527998328f, fast_error);
  auto log_normal2_double = curand_log_normal2_double(&philox, 0.1, 0.5);
  WITHIN(log_normal2_double.x, 0.78427930744130203, double_error);
  WITHIN(log_normal2_double.y, 0.81431879958569919, double_error);
  EXACT(curand_uniform(&philox), 0.59223634f);
  EXACT(curand_uniform_double(&philox), 0.41641855309717357);
  EXACT(curand(&philox), 2530963561u);
}

// curand4 is tried from each of the four places in a block.
__device__ void philox_fours(int zero) {
  curandStatePhilox4_32_10_t philox;
  curand_init(12 + zero, 2, 0, &philox);
  auto from_word_0 = curand4(&philox);
  EXACT(from_word_0.x, 1246841737u);
  EXACT(from_word_0.y, 62541208u);
  EXACT(from_word_0.z, 803992245u);
  EXACT(from_word_0.w, 3010126952u);
  EXACT(curand(&philox), 1366348475u);
  auto from_word_1 = curand4(&philox);
  EXACT(from_word_1.x, 3697461052u);
  EXACT(from_word_1.y, 3219225854u);
  EXACT(from_word_1.z, 121963772u);
  EXACT(from_word_1.w, 4047078952u);
  EXACT(curand(&philox), 677896772u);
  auto from_word_2 = curand4(&philox);
  EXACT(from_word_2.x, 857207812u);
  EXACT(from_word_2.y, 334501513u);
  EXACT(from_word_2.z, 1314864166u);
  EXACT(from_word_2.w, 2236066318u);
  EXACT(curand(&philox), 921248513u);
  auto from_word_3 = curand4(&philox);
  EXACT(from_word_3.x, 3267624435u);
  EXACT(from_word_3.y, 1224076746u);
  EXACT(from_word_3.z, 1109202187u);
  EXACT(from_word_3.w, 2543425371u);
  auto uniform4 = curand_uniform4(&philox);
  EXACT(uniform4.x, 0.345835418f);
  EXACT(uniform4.y, 0.612433493f);
  EXACT(uniform4.z, 0.0330479704f);
  EXACT(uniform4.w, 0.187549233f);
  auto uniform2_double = curand_uniform2_double(&philox);
  EXACT(uniform2_double.x, 0.83798517572133147);
  EXACT(uniform2_double.y, 0.17870405289462404);
  auto uniform4_double = curand_uniform4_double(&philox);
  EXACT(uniform4_double.x, 0.86502030582559675);
  EXACT(uniform4_double.y, 0.6913148523355872);
  EXACT(uniform4_double.z, 0.55789296566658786);
  EXACT(uniform4_double.w, 0.19444728782000392);
  auto normal4 = curand_normal4(&philox);
  WITHIN(normal4.x, -0.623533309f, fast_error);
  WITHIN(normal4.y, -0.526618838f, fast_error);
  WITHIN(normal4.z, -1.76607692f, fast_error);
  WITHIN(normal4.w, -0.599067092f, fast_error);
  auto normal4_double = curand_normal4_double(&philox);
  WITHIN(normal4_double.x, -0.58345017167069502, double_error);
  WITHIN(normal4_double.y, -1.7442390384540387, double_error);
  WITHIN(normal4_double.z, -0.84658258874042358, double_error);
  WITHIN(normal4_double.w, -0.6350937094960114, double_error);
  auto log_normal4 = curand_log_normal4(&philox, 0.1f, 0.5f);
  WITHIN(log_normal4.x, 1.03319764f, fast_error);
  WITHIN(log_normal4.y, 1.39901638f, fast_error);
  WITHIN(log_normal4.z, 0.55766809f, fast_error);
  WITHIN(log_normal4.w, 1.31218731f, fast_error);
  auto log_normal4_double = curand_log_normal4_double(&philox, 0.1, 0.5);
  WITHIN(log_normal4_double.x, 1.5928810415034709, double_error);
  WITHIN(log_normal4_double.y, 1.1463461541142945, double_error);
  WITHIN(log_normal4_double.z, 1.2888764087749025, double_error);
  WITHIN(log_normal4_double.w, 1.4418894946587699, double_error);
}

__device__ void xorwow_skips(int zero) {
  curandState xorwow;
  curand_init(13 + zero, 0, 0, &xorwow);
  skipahead(3, &xorwow);
  EXACT(curand(&xorwow), 420848405u);
  skipahead(1001, &xorwow);
  EXACT(curand(&xorwow), 2391661370u);
  skipahead(~0ull, &xorwow);
  EXACT(curand(&xorwow), 2715276976u);
  skipahead_sequence(1, &xorwow);
  EXACT(curand(&xorwow), 3603529944u);
  skipahead_sequence(~0ull, &xorwow);
  EXACT(curand(&xorwow), 1074528892u);
}

__device__ void philox_skips(int zero) {
  curandStatePhilox4_32_10_t philox;
  curand_init(13 + zero, 0, 2, &philox);
  skipahead(3, &philox);
  EXACT(curand(&philox), 606737364u);
  skipahead(1001, &philox);
  EXACT(curand(&philox), 4210953539u);
  skipahead(~0ull, &philox);
  EXACT(curand(&philox), 3117542140u);
  skipahead_sequence(1, &philox);
  EXACT(curand(&philox), 16906893u);
  skipahead_sequence(~0ull, &philox);
  EXACT(curand(&philox), 4005321394u);
}

// A start must not depend on the one before it, from which the CPU back end goes on.
__device__ void xorwow_starts(int zero) {
  curandState xorwow;
  curand_init(7 + zero, 5, 300, &xorwow);
  EXACT(curand(&xorwow), 3925670734u);
  curand_init(7 + zero, 6, 300, &xorwow);
  EXACT(curand(&xorwow), 1759181003u);
  curand_init(7 + zero, 6, 300, &xorwow);
  EXACT(curand(&xorwow), 1759181003u);
  curand_init(7 + zero, 70, 300, &xorwow);
  EXACT(curand(&xorwow), 3499307819u);
  curand_init(7 + zero, 2, 300, &xorwow);
  EXACT(curand(&xorwow), 1809196114u);
  curand_init(7 + zero, 3, 301, &xorwow);
  EXACT(curand(&xorwow), 2613257717u);
  curand_init(8, 4, 301, &xorwow);
  EXACT(curand(&xorwow), 3228104542u);
}

__global__ void check(int zero) {
  xorwow_draws(zero);
  philox_draws(zero);
  philox_fours(zero);
  xorwow_skips(zero);
  philox_skips(zero);
  xorwow_starts(zero);
}
