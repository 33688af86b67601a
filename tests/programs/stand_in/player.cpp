// player PTX WORD...: uses the stand-in driver as its words say, and finds it as CUDA's runtime does.
//
// `first HITS THREADS` and `second HITS THREADS` launch those kernels. A number may be the name of a
// variable. The words after `runs` are played for each run, and those after `repeat N` so many times.
#include <dlfcn.h>
#include <signal.h>
#include <unistd.h>

#include <branchstat/marks.h>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

using Handle = unsigned long long;

static void* driver;
static std::string ptx;
static Handle module, stream;
static std::map<std::string, Handle> kernels, streams;

template <class... Arguments>
static int call(const char* name, Arguments... arguments) {
  void* const library = name[0] == 'n' ? dlopen("libnvrtc.so.13", RTLD_NOW) : driver;
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...);
}

static std::string contents(const char* file) { return (std::ostringstream() << std::ifstream(file).rdbuf()).str(); }

static std::string compiled(const char* file) {
  Handle program, bytes;
  const char* options[] = {"-I.", "-std=c++14"};
  call("nvrtcCreateProgram", &program, contents(file).c_str(), "/a/temporary/name.cu", 0, nullptr, nullptr);
  if (call("nvrtcCompileProgram", program, 2, options)) std::abort();
  call("nvrtcGetPTXSize", program, &bytes);
  std::string text(bytes, 0);
  call("nvrtcGetPTX", program, text.data());
  std::ofstream("cached.ptx") << text.c_str();
  return text;
}

static unsigned number(const char* word) { return std::atoi(std::getenv(word) ? std::getenv(word) : word); }

static void load() {
  call("cuDevicePrimaryCtxRetain", &module, 0);
  call("cuModuleLoadData", &module, ptx.c_str());
  for (const char* name : {"first", "second"}) call("cuModuleGetFunction", &kernels[name], module, name);
}

static void launch(Handle kernel, unsigned hits, unsigned threads) {
  int (*function)(Handle, int, int, int, unsigned, int, int, int, Handle, void**, void**);
  call("cuGetProcAddress_v2", "cuLaunchKernel", &function, 12000, Handle(), nullptr);
  void* arguments[] = {&hits};
  function(kernel, 1, 1, 1, threads, 1, 1, 0, stream, arguments, nullptr);
}

static void play(char** words) {
  while (*words) {
    const std::string word = *words++;
    if (kernels.count(word)) launch(kernels[word], number(words[0]), number(words[1])), words += 2;
    if (word == "stream" && !streams.count(*words)) call("cuStreamCreate", &streams[*words], 0);
    if (word == "stream") stream = streams[*words++];
    if (word == "destroy") call("cuStreamDestroy_v2", stream), stream = 0;
    if (word == "capture") call("cuStreamBeginCapture_v2", stream, 0);
    if (word == "step") branchstat::next_step();
    if (word == "record") branchstat::record(words[0], std::atof(words[1])), words += 2;
    if (word == "wait") call("cuCtxSynchronize");
    if (word == "reload") call("cuModuleUnload", module), load();
    if (word == "reset") call("cuDevicePrimaryCtxReset_v2", 0), load();
    if (word == "plain") ptx = "", load();
    if (word == "load") ptx = contents(*words++), load();
    if (word == "compile") ptx = compiled(*words++), load();
    if (word == "shell" && std::system(*words++) != 0) std::abort();
    if (word == "kill") raise(SIGKILL);
    if (word == "_exit") _exit(0);
    if (word == "runs") {
      while (branchstat::next_run()) play(words);
      return;
    }
    if (word == "repeat") {
      for (unsigned left = number(*words++); left > 0; --left) play(words);
      return;
    }
  }
}

int main(int, char** words) {
  driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (call("cuInit", 0)) return 0;
  ptx = contents(words[1]);
  load();
  play(words + 2);
}
