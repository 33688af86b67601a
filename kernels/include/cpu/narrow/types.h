// A 16-bit float type, its pair, and all their functions. This file is included once for each format.
// It takes these macros, and undefines them:
//
//   BRANCHSTAT_FORMAT              a NarrowFormat
//   BRANCHSTAT_ONE, _TWO           the two types, and with _RAW their plain forms
//   BRANCHSTAT_NAME(before, after) a name with the format's in the middle
//   BRANCHSTAT_CONVERTS            whether the user has left implicit conversions on
//   BRANCHSTAT_HAS_OPERATORS       the same for operators, and with _PAIR for those of pairs

struct alignas(2) BRANCHSTAT_ONE_RAW {
  unsigned short x;
};
struct alignas(4) BRANCHSTAT_TWO_RAW {
  unsigned short x, y;
};

struct alignas(2) BRANCHSTAT_ONE {
  BRANCHSTAT_ONE() = default;
  constexpr BRANCHSTAT_ONE(const BRANCHSTAT_ONE_RAW& raw) : __x(raw.x) {}
  operator BRANCHSTAT_ONE_RAW() const { return {__x}; }
  operator BRANCHSTAT_ONE_RAW() const volatile { return {__x}; }
  // A template, so that it yields to the ordinary assignment.
  template <class = void>
  void operator=(const BRANCHSTAT_ONE& other) volatile {
    __x = other.__x;
  }

#if BRANCHSTAT_CONVERTS
  BRANCHSTAT_ONE(float x) : __x(BRANCHSTAT_FORMAT::encode(x)) {}
  BRANCHSTAT_ONE(double x) : __x(BRANCHSTAT_FORMAT::encode(x)) {}
  operator float() const { return BRANCHSTAT_FORMAT::decode(__x); }
  operator bool() const { return __x & 0x7fff; }
#define BRANCHSTAT_TO(Integer)                                                                   \
  operator Integer() const {                                                                     \
    return branchstat::cpu::narrow_to_integer<Integer>(BRANCHSTAT_FORMAT::decode(__x),           \
                                                       branchstat::cpu::Rounding::rz);           \
  }
#define BRANCHSTAT_FROM(Integer) \
  BRANCHSTAT_ONE(Integer x) : BRANCHSTAT_ONE(branchstat::cpu::sticky_integer(x)) {}
#define BRANCHSTAT_SIGNS(T) \
  BRANCHSTAT_TO(T) BRANCHSTAT_TO(unsigned T) BRANCHSTAT_FROM(T) BRANCHSTAT_FROM(unsigned T)
  BRANCHSTAT_TO(char)
  BRANCHSTAT_TO(signed char)
  BRANCHSTAT_TO(unsigned char)
  BRANCHSTAT_SIGNS(short)
  BRANCHSTAT_SIGNS(int)
  BRANCHSTAT_SIGNS(long)
  BRANCHSTAT_SIGNS(long long)
#undef BRANCHSTAT_SIGNS
#undef BRANCHSTAT_FROM
#undef BRANCHSTAT_TO
#endif

 protected:
  unsigned short __x;
};

struct alignas(4) BRANCHSTAT_TWO {
  BRANCHSTAT_ONE x, y;

  BRANCHSTAT_TWO() = default;
  constexpr BRANCHSTAT_TWO(const BRANCHSTAT_ONE& x, const BRANCHSTAT_ONE& y) : x(x), y(y) {}
  BRANCHSTAT_TWO(const BRANCHSTAT_TWO_RAW& raw)
      : x(BRANCHSTAT_ONE_RAW{raw.x}), y(BRANCHSTAT_ONE_RAW{raw.y}) {}
  operator BRANCHSTAT_TWO_RAW() const {
    return branchstat::cpu::same_bits<BRANCHSTAT_TWO_RAW>(*this);
  }
};

#define BRANCHSTAT_BITS(name, Integer)                          \
  inline Integer BRANCHSTAT_NAME(__, _as_##name)(BRANCHSTAT_ONE a) {   \
    return branchstat::cpu::same_bits<Integer>(a);              \
  }                                                             \
  inline BRANCHSTAT_ONE BRANCHSTAT_NAME(__##name##_as_, )(Integer a) { \
    return BRANCHSTAT_ONE_RAW{(unsigned short)a};               \
  }
BRANCHSTAT_BITS(short, short)
BRANCHSTAT_BITS(ushort, unsigned short)
#undef BRANCHSTAT_BITS

// The functions of each format go through these two.
#define BRANCHSTAT_WIDE(a) BRANCHSTAT_FORMAT::decode(branchstat::cpu::same_bits<unsigned short>(a))
#define BRANCHSTAT_NARROW(...) BRANCHSTAT_ONE(BRANCHSTAT_ONE_RAW{BRANCHSTAT_FORMAT::encode(__VA_ARGS__)})

#define BRANCHSTAT_INTEGER(name, Integer, mode)                                                   \
  inline Integer BRANCHSTAT_NAME(__, 2##name##_##mode)(BRANCHSTAT_ONE a) {                        \
    return branchstat::cpu::narrow_to_integer<Integer>(BRANCHSTAT_WIDE(a),                        \
                                                       branchstat::cpu::Rounding::mode);          \
  }                                                                                               \
  inline BRANCHSTAT_ONE BRANCHSTAT_NAME(__##name##2, _##mode)(Integer a) {                        \
    return BRANCHSTAT_NARROW(branchstat::cpu::sticky_integer(a), branchstat::cpu::Rounding::mode); \
  }
#define BRANCHSTAT_MODE(mode)                                         \
  inline BRANCHSTAT_ONE BRANCHSTAT_NAME(__float2, _##mode)(float a) { \
    return BRANCHSTAT_NARROW(a, branchstat::cpu::Rounding::mode);     \
  }                                                                   \
  BRANCHSTAT_INTEGER(short, short, mode)                              \
  BRANCHSTAT_INTEGER(ushort, unsigned short, mode)                    \
  BRANCHSTAT_INTEGER(int, int, mode)                                  \
  BRANCHSTAT_INTEGER(uint, unsigned, mode)                            \
  BRANCHSTAT_INTEGER(ll, long long, mode)                             \
  BRANCHSTAT_INTEGER(ull, unsigned long long, mode)
BRANCHSTAT_MODE(rn)
BRANCHSTAT_MODE(rz)
BRANCHSTAT_MODE(ru)
BRANCHSTAT_MODE(rd)
BRANCHSTAT_INTEGER(char, signed char, rz)
BRANCHSTAT_INTEGER(uchar, unsigned char, rz)
#undef BRANCHSTAT_MODE
#undef BRANCHSTAT_INTEGER

inline BRANCHSTAT_ONE BRANCHSTAT_NAME(__float2, )(float a) { return BRANCHSTAT_NARROW(a); }
inline BRANCHSTAT_ONE BRANCHSTAT_NAME(__double2, )(double a) { return BRANCHSTAT_NARROW(a); }
inline float BRANCHSTAT_NAME(__, 2float)(BRANCHSTAT_ONE a) { return BRANCHSTAT_WIDE(a); }

inline BRANCHSTAT_ONE BRANCHSTAT_NAME(__low2, )(BRANCHSTAT_TWO a) { return a.x; }
inline BRANCHSTAT_ONE BRANCHSTAT_NAME(__high2, )(BRANCHSTAT_TWO a) { return a.y; }
inline float __low2float(BRANCHSTAT_TWO a) { return BRANCHSTAT_WIDE(a.x); }
inline float __high2float(BRANCHSTAT_TWO a) { return BRANCHSTAT_WIDE(a.y); }
inline float2 BRANCHSTAT_NAME(__, 22float2)(BRANCHSTAT_TWO a) {
  return {__low2float(a), __high2float(a)};
}

#define BRANCHSTAT_PAIR(before, after, parameters, ...) \
  inline BRANCHSTAT_TWO BRANCHSTAT_NAME(before, after) parameters { return {__VA_ARGS__}; }
BRANCHSTAT_PAIR(make_, 2, (BRANCHSTAT_ONE a, BRANCHSTAT_ONE b), a, b)
BRANCHSTAT_PAIR(__halves2, 2, (BRANCHSTAT_ONE a, BRANCHSTAT_ONE b), a, b)
BRANCHSTAT_PAIR(__float2, 2_rn, (float a), BRANCHSTAT_NARROW(a), BRANCHSTAT_NARROW(a))
BRANCHSTAT_PAIR(__floats2, 2_rn, (float a, float b), BRANCHSTAT_NARROW(a), BRANCHSTAT_NARROW(b))
BRANCHSTAT_PAIR(__float22, 2_rn, (float2 a), BRANCHSTAT_NARROW(a.x), BRANCHSTAT_NARROW(a.y))
BRANCHSTAT_PAIR(__low2, 2, (BRANCHSTAT_TWO a), a.x, a.x)
BRANCHSTAT_PAIR(__high2, 2, (BRANCHSTAT_TWO a), a.y, a.y)
BRANCHSTAT_PAIR(__lows2, 2, (BRANCHSTAT_TWO a, BRANCHSTAT_TWO b), a.x, b.x)
BRANCHSTAT_PAIR(__highs2, 2, (BRANCHSTAT_TWO a, BRANCHSTAT_TWO b), a.y, b.y)
#undef BRANCHSTAT_PAIR
inline BRANCHSTAT_TWO __lowhigh2highlow(BRANCHSTAT_TWO a) { return {a.y, a.x}; }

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
