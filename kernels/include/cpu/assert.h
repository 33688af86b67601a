// Stands in for <assert.h> and <cassert>: a failed assertion ends the launch, not the process.
#undef assert
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define BRANCHSTAT_QUOTE(text) #text
#define BRANCHSTAT_LINE(line) BRANCHSTAT_QUOTE(line)
#define assert(...)                                                         \
  ((__VA_ARGS__) ? (void)0                                                  \
                 : ::branchstat::cpu::fault(__FILE__ ":" BRANCHSTAT_LINE(   \
                       __LINE__) ": assertion `" #__VA_ARGS__ "` failed"))
#endif
