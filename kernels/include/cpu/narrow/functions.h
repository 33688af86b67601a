// Arithmetic, comparisons, maths and atomics for the types of types.h, which it follows. It also
// takes BRANCHSTAT_HAS_OPERATORS and BRANCHSTAT_PAIR_HAS_OPERATORS, and undefines them all.

// A function of one format, by what it gives for doubles `a` and `b`, and its form for pairs.
#define BRANCHSTAT_UNARY(name, pair_name, result) \
  inline BRANCHSTAT_ONE name(BRANCHSTAT_ONE x) {  \
    const double a = BRANCHSTAT_WIDE(x);          \
    return BRANCHSTAT_NARROW(result);             \
  }                                               \
  inline BRANCHSTAT_TWO pair_name(BRANCHSTAT_TWO a) { return {name(a.x), name(a.y)}; }
#define BRANCHSTAT_BINARY(name, suffix, result)                                \
  inline BRANCHSTAT_ONE name##suffix(BRANCHSTAT_ONE x, BRANCHSTAT_ONE y) {     \
    const double a = BRANCHSTAT_WIDE(x), b = BRANCHSTAT_WIDE(y);               \
    return BRANCHSTAT_NARROW(result);                                          \
  }                                                                            \
  inline BRANCHSTAT_TWO name##2##suffix(BRANCHSTAT_TWO a, BRANCHSTAT_TWO b) {  \
    return {name##suffix(a.x, b.x), name##suffix(a.y, b.y)};                   \
  }
#define BRANCHSTAT_FMA(suffix, result)                                                          \
  inline BRANCHSTAT_ONE __hfma##suffix(BRANCHSTAT_ONE x, BRANCHSTAT_ONE y, BRANCHSTAT_ONE z) {  \
    const double a =                                                                            \
        branchstat::cpu::sticky_fma(BRANCHSTAT_WIDE(x), BRANCHSTAT_WIDE(y), BRANCHSTAT_WIDE(z)); \
    return BRANCHSTAT_NARROW(result);                                                           \
  }                                                                                             \
  inline BRANCHSTAT_TWO __hfma2##suffix(BRANCHSTAT_TWO a, BRANCHSTAT_TWO b, BRANCHSTAT_TWO c) { \
    return {__hfma##suffix(a.x, b.x, c.x), __hfma##suffix(a.y, b.y, c.y)};                      \
  }
#define BRANCHSTAT_SATURATED(x) ((x) > 0 ? fmin(x, 1.) : 0.)
#define BRANCHSTAT_ARITHMETIC(name, result) \
  BRANCHSTAT_BINARY(name, , result)         \
  BRANCHSTAT_BINARY(name, _rn, result)      \
  BRANCHSTAT_BINARY(name, _sat, BRANCHSTAT_SATURATED(result))

BRANCHSTAT_ARITHMETIC(__hadd, a + b)
BRANCHSTAT_ARITHMETIC(__hsub, a - b)
BRANCHSTAT_ARITHMETIC(__hmul, a * b)
BRANCHSTAT_BINARY(__hmin, , fmin(a, b))
BRANCHSTAT_BINARY(__hmax, , fmax(a, b))
BRANCHSTAT_BINARY(__hmin, _nan, a != a || b != b ? NAN : fmin(a, b))
BRANCHSTAT_BINARY(__hmax, _nan, a != a || b != b ? NAN : fmax(a, b))
BRANCHSTAT_FMA(, a)
BRANCHSTAT_FMA(_sat, BRANCHSTAT_SATURATED(a))
BRANCHSTAT_FMA(_relu, a <= 0 ? 0. : a)
BRANCHSTAT_UNARY(__hneg, __hneg2, -a)
BRANCHSTAT_UNARY(__habs, __habs2, fabs(a))

inline BRANCHSTAT_ONE __hdiv(BRANCHSTAT_ONE a, BRANCHSTAT_ONE b) {
  return BRANCHSTAT_NARROW(double(BRANCHSTAT_WIDE(a)) / BRANCHSTAT_WIDE(b));
}
inline BRANCHSTAT_TWO __h2div(BRANCHSTAT_TWO a, BRANCHSTAT_TWO b) {
  return {__hdiv(a.x, b.x), __hdiv(a.y, b.y)};
}
// Pairs as complex numbers: a * b + c.
inline BRANCHSTAT_TWO __hcmadd(BRANCHSTAT_TWO a, BRANCHSTAT_TWO b, BRANCHSTAT_TWO c) {
  return {__hfma(__hneg(a.y), b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};
}

#define BRANCHSTAT_MATHS(name) BRANCHSTAT_UNARY(h##name, h2##name, name(a))
BRANCHSTAT_MATHS(ceil)
BRANCHSTAT_MATHS(cos)
BRANCHSTAT_MATHS(exp)
BRANCHSTAT_MATHS(exp10)
BRANCHSTAT_MATHS(exp2)
BRANCHSTAT_MATHS(floor)
BRANCHSTAT_MATHS(log)
BRANCHSTAT_MATHS(log10)
BRANCHSTAT_MATHS(log2)
BRANCHSTAT_MATHS(rint)
BRANCHSTAT_MATHS(rsqrt)
BRANCHSTAT_MATHS(sin)
BRANCHSTAT_MATHS(sqrt)
BRANCHSTAT_MATHS(tanh)
BRANCHSTAT_MATHS(trunc)
BRANCHSTAT_UNARY(hrcp, h2rcp, 1 / a)
BRANCHSTAT_UNARY(htanh_approx, h2tanh_approx, tanh(a))

// A pair's answer is two numbers, two masks, or whether both hold.
#define BRANCHSTAT_COMPARISON(name, holds)                                                     \
  inline bool __h##name(BRANCHSTAT_ONE x, BRANCHSTAT_ONE y) {                                  \
    const float a = BRANCHSTAT_WIDE(x), b = BRANCHSTAT_WIDE(y);                                \
    return holds;                                                                              \
  }                                                                                            \
  inline BRANCHSTAT_TWO __h##name##2(BRANCHSTAT_TWO a, BRANCHSTAT_TWO b) {                     \
    return {BRANCHSTAT_NARROW(__h##name(a.x, b.x)), BRANCHSTAT_NARROW(__h##name(a.y, b.y))};   \
  }                                                                                            \
  inline unsigned __h##name##2_mask(BRANCHSTAT_TWO a, BRANCHSTAT_TWO b) {                      \
    return __h##name(a.x, b.x) * 0xffffu | __h##name(a.y, b.y) * 0xffff0000u;                  \
  }                                                                                            \
  inline bool __hb##name##2(BRANCHSTAT_TWO a, BRANCHSTAT_TWO b) {                              \
    return __h##name(a.x, b.x) && __h##name(a.y, b.y);                                         \
  }
// With a NaN the first form is false, and the second, "unordered", is true.
#define BRANCHSTAT_COMPARISONS(name, holds) \
  BRANCHSTAT_COMPARISON(name, holds)        \
  BRANCHSTAT_COMPARISON(name##u, a != a || b != b || (holds))
BRANCHSTAT_COMPARISONS(eq, a == b)
BRANCHSTAT_COMPARISONS(ne, a < b || a > b)
BRANCHSTAT_COMPARISONS(lt, a < b)
BRANCHSTAT_COMPARISONS(le, a <= b)
BRANCHSTAT_COMPARISONS(gt, a > b)
BRANCHSTAT_COMPARISONS(ge, a >= b)

inline bool __hisnan(BRANCHSTAT_ONE a) { return __hneu(a, a); }
inline BRANCHSTAT_TWO __hisnan2(BRANCHSTAT_TWO a) { return __hneu2(a, a); }
inline int __hisinf(BRANCHSTAT_ONE a) { return __builtin_isinf_sign(BRANCHSTAT_WIDE(a)); }

#define BRANCHSTAT_OPERATOR(T, sign, function)                            \
  inline T operator sign(const T& a, const T& b) { return function(a, b); } \
  inline T& operator sign##=(T& a, const T& b) { return a = function(a, b); }
#define BRANCHSTAT_RELATION(T, sign, function) \
  inline bool operator sign(const T& a, const T& b) { return function(a, b); }
#define BRANCHSTAT_STEP(T, sign, change)               \
  inline T& operator sign(T& a) { return a change; }   \
  inline T operator sign(T& a, int) {                  \
    const T before = a;                                \
    return a change, before;                           \
  }
#define BRANCHSTAT_OPERATORS(T, pair, both, divide, one) \
  BRANCHSTAT_OPERATOR(T, +, __hadd##pair)                \
  BRANCHSTAT_OPERATOR(T, -, __hsub##pair)                \
  BRANCHSTAT_OPERATOR(T, *, __hmul##pair)                \
  BRANCHSTAT_OPERATOR(T, /, divide)                      \
  BRANCHSTAT_RELATION(T, ==, both##eq##pair)             \
  BRANCHSTAT_RELATION(T, !=, both##neu##pair)            \
  BRANCHSTAT_RELATION(T, <, both##lt##pair)              \
  BRANCHSTAT_RELATION(T, <=, both##le##pair)             \
  BRANCHSTAT_RELATION(T, >, both##gt##pair)              \
  BRANCHSTAT_RELATION(T, >=, both##ge##pair)             \
  BRANCHSTAT_STEP(T, ++, += one)                         \
  BRANCHSTAT_STEP(T, --, -= one)                         \
  inline T operator+(const T& a) { return a; }           \
  inline T operator-(const T& a) { return __hneg##pair(a); }
#if BRANCHSTAT_HAS_OPERATORS
BRANCHSTAT_OPERATORS(BRANCHSTAT_ONE, , __h, __hdiv, BRANCHSTAT_NARROW(1))
#endif
#if BRANCHSTAT_PAIR_HAS_OPERATORS
BRANCHSTAT_OPERATORS(BRANCHSTAT_TWO, 2, __hb, __h2div, BRANCHSTAT_NAME(__float2, 2_rn)(1))
#endif

inline BRANCHSTAT_ONE atomicAdd(BRANCHSTAT_ONE* address, BRANCHSTAT_ONE value) {
  branchstat::cpu::may_spin();
  return branchstat::cpu::atomic_update(address,
                                        [=](BRANCHSTAT_ONE old) { return __hadd(old, value); });
}
// As on the GPU, a pair is atomic one member at a time.
inline BRANCHSTAT_TWO atomicAdd(BRANCHSTAT_TWO* address, BRANCHSTAT_TWO value) {
  return {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y)};
}

#undef BRANCHSTAT_OPERATORS
#undef BRANCHSTAT_STEP
#undef BRANCHSTAT_RELATION
#undef BRANCHSTAT_OPERATOR
#undef BRANCHSTAT_COMPARISONS
#undef BRANCHSTAT_COMPARISON
#undef BRANCHSTAT_MATHS
#undef BRANCHSTAT_ARITHMETIC
#undef BRANCHSTAT_SATURATED
#undef BRANCHSTAT_FMA
#undef BRANCHSTAT_BINARY
#undef BRANCHSTAT_UNARY
#undef BRANCHSTAT_NARROW
#undef BRANCHSTAT_WIDE
#undef BRANCHSTAT_PAIR_HAS_OPERATORS
#undef BRANCHSTAT_HAS_OPERATORS
#undef BRANCHSTAT_CONVERTS
#undef BRANCHSTAT_NAME
#undef BRANCHSTAT_TWO_RAW
#undef BRANCHSTAT_ONE_RAW
#undef BRANCHSTAT_TWO
#undef BRANCHSTAT_ONE
#undef BRANCHSTAT_FORMAT
