// A crash inside `printf` would leave standard output locked for good, so that every other thread
// hung. So the arguments are first tried with no lock held.
#pragma once

#include <stdarg.h>

#include <cstdio>

extern "C" inline int branchstat_printf(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  // The result is used, so that the compiler keeps the call.
  int length = vsnprintf(nullptr, 0, format, arguments);
  va_end(arguments);
  if (length <= 0) return length;
  va_start(arguments, format);
  length = vprintf(format, arguments);
  va_end(arguments);
  return length;
}

namespace std {
using ::branchstat_printf;
}

#define printf(...) branchstat_printf(__VA_ARGS__)
