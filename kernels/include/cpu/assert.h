// Stands in for <assert.h> and <cassert>: a failed assertion ends the launch, not the process.
#include "threads.h"

#undef assert
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...)                                                         \
  ((__VA_ARGS__) ? (void)0                                                  \
                 : ::branchstat::cpu::fault(__FILE__ ":" BRANCHSTAT_LINE(   \
                       __LINE__) ": assertion `" #__VA_ARGS__ "` failed"))
#endif
