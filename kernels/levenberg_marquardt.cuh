// A least-squares fit that one thread runs from start to finish, with a probe on each way that it
// can go wrong.
//
// A Model has `size` parameters b, and gives its value at x along with its derivatives by b:
//
//   static constexpr int size;
//   static __device__ double value(double x, const double* b, double* gradient);
#pragma once

#include <branchstat.cuh>

// Two remedies for a singular matrix, both off unless defined. The third notebook tries them.

// Added to the matrix's diagonal, so that no pivot is zero.
#ifndef RIDGE
#define RIDGE 0.0
#endif

// The most that a step may change a parameter, as a fraction of its size. 0 is no limit.
#ifndef MAX_CHANGE
#define MAX_CHANGE 0.0
#endif

// The problem near one point: the residual sum of squares, and the normal equations
// J'J step = J'r, of which only the lower triangle is filled.
template <int N>
struct Linearised {
  double rss, matrix[N][N], right[N];
};

template <class Model>
__device__ Linearised<Model::size> linearise(const double* x, const double* y, int points,
                                             const double* b) {
  Linearised<Model::size> sums = {};
  for (int point = 0; point < points; ++point) {
    double gradient[Model::size];
    const double residual = y[point] - Model::value(x[point], b, gradient);
    sums.rss += residual * residual;
    for (int i = 0; i < Model::size; ++i) {
      sums.right[i] += gradient[i] * residual;
      for (int j = 0; j <= i; ++j) sums.matrix[i][j] += gradient[i] * gradient[j];
    }
  }
  return sums;
}

// Solves (J'J + damping diag(J'J)) step = J'r by Cholesky's method. Gives false when a pivot is
// zero, lost to rounding or not a number.
template <int N>
__device__ bool solve_damped(const Linearised<N>& at, double damping, double (&step)[N]) {
  double lower[N][N];
  for (int i = 0; i < N; ++i) {
    double pivot = (1 + damping) * at.matrix[i][i] + RIDGE;
    step[i] = at.right[i];
    for (int j = 0; j < i; ++j) {
      double entry = at.matrix[i][j];
      for (int k = 0; k < j; ++k) entry -= lower[i][k] * lower[j][k];
      lower[i][j] = entry / lower[j][j];
      pivot -= lower[i][j] * lower[i][j];
      step[i] -= lower[i][j] * step[j];
    }
    if (!(pivot > 1e-14 * at.matrix[i][i])) return false;
    lower[i][i] = sqrt(pivot);
    step[i] /= lower[i][i];
  }
  for (int i = N - 1; i >= 0; --i) {
    for (int j = i + 1; j < N; ++j) step[i] -= lower[j][i] * step[j];
    step[i] /= lower[i][i];
  }
  return true;
}

// Moves b downhill until its steps become negligible, the matrix is singular or the iterations
// run out. Gives the residual sum of squares there.
template <class Model>
__device__ double levenberg_marquardt(const double* x, const double* y, int points,
                                      double (&b)[Model::size], int max_iterations) {
  constexpr int N = Model::size;
  // Near a minimum a smaller step changes the sum by less than its rounding error, and would be
  // rejected by chance.
  constexpr double step_tolerance = 1e-7;

  Linearised<N> here = linearise<Model>(x, y, points, b);
  double damping = 1e-3;
  int iteration = 0;
  for (; iteration < max_iterations; ++iteration) {
    double step[N], trial[N];
    if (COUNT_IF("singular", !solve_damped(here, damping, step), damping)) break;

    bool is_negligible = true;
    for (int i = 0; i < N; ++i) {
      const double most = MAX_CHANGE * fabs(b[i]);
      trial[i] = b[i] + (MAX_CHANGE > 0 ? fmax(-most, fmin(step[i], most)) : step[i]);
      is_negligible &= fabs(step[i]) <= step_tolerance * fabs(b[i]);
    }
    if (is_negligible) break;

    const Linearised<N> there = linearise<Model>(x, y, points, trial);
    if (COUNT_IF("not_finite", !isfinite(there.rss), damping) ||
        COUNT_IF("rejected", there.rss >= here.rss)) {
      damping *= 10;
    } else {
      damping /= 10;
      here = there;
      for (int i = 0; i < N; ++i) b[i] = trial[i];
    }
  }
  COUNT_IF("iteration_cap", iteration == max_iterations, here.rss);
  return here.rss;
}
