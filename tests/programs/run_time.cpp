// run_time FILE: loads a module through the driver, and launches its kernel `roots` on -3, -2, ... 28.
// A `.cu` file is first compiled with NVRTC.
#include <cuda.h>
#include <nvrtc.h>

#include <fstream>
#include <sstream>
#include <string>

int main(int, char** argv) {
  const std::string file = argv[1];
  std::string image = (std::ostringstream() << std::ifstream(file).rdbuf()).str();
  if (file.substr(file.size() - 3) == ".cu") {
    nvrtcProgram program;
    size_t bytes;
    nvrtcCreateProgram(&program, image.c_str(), nullptr, 0, nullptr, nullptr);
    if (nvrtcCompileProgram(program, 0, nullptr) || nvrtcGetPTXSize(program, &bytes)) return 2;
    image.resize(bytes);
    nvrtcGetPTX(program, image.data());
  }
  CUcontext context;
  CUmodule module;
  CUfunction roots;
  CUdeviceptr out;
  void* arguments[] = {&out};
  return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
         cuMemAlloc(&out, 128) || cuModuleLoadData(&module, image.c_str()) ||
         cuModuleGetFunction(&roots, module, "roots") ||
         cuLaunchKernel(roots, 1, 1, 1, 32, 1, 1, 0, nullptr, arguments, nullptr) ||
         cuModuleUnload(module) || cuDevicePrimaryCtxRelease(0);
}
