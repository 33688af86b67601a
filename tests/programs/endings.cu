// endings HOW: launches a kernel that hits 3 times in 32 visits, and ends in one of many ways.
#include <sys/wait.h>
#include <unistd.h>

#include <branchstat.cuh>
#include <branchstat/marks.h>
#include <cstdlib>
#include <string>
#include <thread>

__global__ void low_lanes(unsigned lanes, int* out) {
  if (COUNT_IF("low", threadIdx.x < lanes) && out) *out = 1;
}

// Needs more registers than a block of 1,024 threads can have.
__global__ void hungry(volatile float* values) {
  float held[128];
#pragma unroll
  for (int i = 0; i < 128; ++i) held[i] = values[i];
#pragma unroll
  for (int i = 0; i < 128; ++i) values[i] = held[127 - i];
}

void launch(unsigned lanes = 3, int* out = nullptr) { low_lanes<<<1, 32>>>(lanes, out); }

// For the endings that go through the driver, which is not linked.
template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  void* function;
  cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
  reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

int main(int, char** argv) {
  const std::string how = argv[1];
  if (how == "marks") {
    while (branchstat::next_run()) {
      const char* lanes = std::getenv("BRANCHSTAT_PARAM_lanes");
      launch(lanes ? std::atoi(lanes) : 3);
      branchstat::next_step();
      launch();
    }
    return 0;
  }
  if (how == "no_chevrons") {
    unsigned lanes = 3;
    int* out = nullptr;
    void* arguments[] = {&lanes, &out};
    return cudaLaunchKernel(low_lanes, 1, 32, arguments);
  }

  launch();
  if (how == "reset_midway") cudaDeviceReset(), launch();
  if (how == "launch_at_exit") std::atexit([] { launch(); });
  if (how == "exit_on_thread") std::thread([] { launch(), std::exit(0); }).join();
  if (how == "fork") fork() ? void(wait(nullptr)) : std::exit(0);
  if (how == "fault") branchstat::next_step(), launch(3, reinterpret_cast<int*>(8));
  if (how == "abort") branchstat::next_step(), cudaDeviceSynchronize(), std::abort();
  if (how == "no_registers") hungry<<<1, 1024>>>(nullptr);
  if (how == "no_handlers") _exit(0);
  if (how == "killed_child" && fork() == 0) execl(argv[0], argv[0], "killed", nullptr);
  if (how == "killed_child") wait(nullptr);
  if (how == "killed") raise(SIGKILL);
  if (how == "driver_reset") call_driver("cuDevicePrimaryCtxReset", 0);
}
