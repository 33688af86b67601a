// Sends every call of a function to another, in this process's memory only.
//
// Counters die with `cudaDeviceReset`, so they must be read first. That call often stands in a
// file that nvcc never sees, and CMake links without nvcc, so neither a macro nor a linker option
// can reach it. Where a detour cannot be installed, the recorder reports the counts as lost.
#pragma once
#pragma GCC system_header

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

namespace branchstat {
namespace program {

class Detour {
 public:
  void install(void* function, void* replacement) {
#ifdef __x86_64__
    const unsigned char jump[sizeof spare] = {0x48, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xe0};
    memcpy(spare, jump, sizeof spare);  // movabs $replacement, %rax; jmp *%rax
    memcpy(spare + 2, &replacement, sizeof replacement);
    entry = static_cast<unsigned char*>(function);
    toggle();
#endif
  }

  // Lifts the detour, so that the function itself can be called, or puts it back.
  void toggle() {
    const uintptr_t page_size = 4096, offset = reinterpret_cast<uintptr_t>(entry) % page_size;
    const size_t length = offset + sizeof spare;
    if (!entry || mprotect(entry - offset, length, PROT_READ | PROT_WRITE | PROT_EXEC)) return;
    unsigned char displaced[sizeof spare];
    memcpy(displaced, entry, sizeof spare);
    memcpy(entry, spare, sizeof spare);
    memcpy(spare, displaced, sizeof spare);
    mprotect(entry - offset, length, PROT_READ | PROT_EXEC);
  }

 private:
  unsigned char* entry;
  // Whichever of the jump and the function's first bytes is not in place.
  unsigned char spare[12];
};

}  // namespace program
}  // namespace branchstat
