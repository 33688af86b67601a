// Switching between stacks. It is inlined into the kernel, so that the compiler saves only the
// values that are live, and no call or return is mispredicted.
#pragma once

namespace branchstat::cpu {

struct Context {
  void* stack;
  void* frame;
  void (*resume)();
};

#define BRANCHSTAT_EIGHT(p, a, b, c, d, e, f, g, h) p #a, p #b, p #c, p #d, p #e, p #f, p #g, p #h
#define BRANCHSTAT_0_TO_15(p) \
  BRANCHSTAT_EIGHT(p, 0, 1, 2, 3, 4, 5, 6, 7), BRANCHSTAT_EIGHT(p, 8, 9, 10, 11, 12, 13, 14, 15)
#define BRANCHSTAT_16_TO_31(p)                         \
  BRANCHSTAT_EIGHT(p, 16, 17, 18, 19, 20, 21, 22, 23), \
      BRANCHSTAT_EIGHT(p, 24, 25, 26, 27, 28, 29, 30, 31)

#if defined(__x86_64__)

[[gnu::always_inline]] inline unsigned long stack_pointer() {
  unsigned long address;
  asm volatile("movq %%rsp, %0" : "=r"(address));
  return address;
}

// A function expects a return address on its stack.
inline Context starting_at(void (*entry)(), char* stack_top) { return {stack_top - 8, 0, entry}; }

[[gnu::always_inline]] inline void switch_to(Context* from, const Context* to) {
  asm volatile(
      "leaq 1f(%%rip), %%rax\n"
      "movq %%rsp, (%0)\n movq %%rbp, 8(%0)\n movq %%rax, 16(%0)\n"
      "movq (%1), %%rsp\n movq 8(%1), %%rbp\n"
      // Most often the next thread waits at this very place, and needs no jump.
      "cmpq %%rax, 16(%1)\n je 1f\n jmpq *16(%1)\n"
      "1:"
      : "+D"(from), "+S"(to)
      :
      : "rax", "rbx", "rcx", "rdx", BRANCHSTAT_EIGHT("r", 8, 9, 10, 11, 12, 13, 14, 15),
#ifdef __AVX512F__
        BRANCHSTAT_16_TO_31("xmm"), BRANCHSTAT_EIGHT("k", 0, 1, 2, 3, 4, 5, 6, 7),
#endif
#ifdef __APX_F__
        BRANCHSTAT_16_TO_31("r"),
#endif
        BRANCHSTAT_0_TO_15("xmm"), "st", "st(1)", "st(2)", "st(3)", "st(4)", "st(5)", "st(6)",
        "st(7)", "cc", "memory");
}

#elif defined(__aarch64__)

[[gnu::always_inline]] inline unsigned long stack_pointer() {
  unsigned long address;
  asm volatile("mov %0, sp" : "=r"(address));
  return address;
}

inline Context starting_at(void (*entry)(), char* stack_top) { return {stack_top, 0, entry}; }

[[gnu::always_inline]] inline void switch_to(Context* from, const Context* to) {
  register Context* x0 asm("x0") = from;
  register const Context* x1 asm("x1") = to;
  asm volatile(
      "mov x2, sp\n adr x3, 1f\n stp x2, x29, [%0]\n str x3, [%0, 16]\n"
      "ldp x2, x29, [%1]\n ldr x16, [%1, 16]\n mov sp, x2\n br x16\n"
      "1: hint 36"  // BTI J, for systems that check where jumps land
      : "+r"(x0), "+r"(x1)
      :
      : BRANCHSTAT_EIGHT("x", 2, 3, 4, 5, 6, 7, 8, 9),
        BRANCHSTAT_EIGHT("x", 10, 11, 12, 13, 14, 15, 16, 17),
        BRANCHSTAT_EIGHT("x", 18, 19, 20, 21, 22, 23, 24, 25), "x26", "x27", "x28", "x30",
#ifdef __ARM_FEATURE_SVE
        BRANCHSTAT_0_TO_15("p"),
#endif
        BRANCHSTAT_0_TO_15("v"), BRANCHSTAT_16_TO_31("v"), "cc", "memory");
}

#else
#error "the CPU back end lacks this processor: it needs x86-64 or AArch64"
#endif

}  // namespace branchstat::cpu
