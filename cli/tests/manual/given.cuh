// What the manual's fragments of C++ take for granted.
#include <cstdlib>

struct Mesh {};
inline Mesh load_mesh() { return {}; }

struct Solver {
  Solver(Mesh, const char*) {}
  int left = 3;
  bool iterate() { return left-- > 0; }
  double residual() const { return left; }
};

#define GIVEN_VARIABLES                                      \
  float a = 1, b = 2, c = 3, x = 1, det = 0, v = -1;         \
  float mean = 1, residual = 1, tolerance = 1;               \
  int i = 0, n = 1, path = 0, row = 0;
