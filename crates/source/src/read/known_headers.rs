//! The headers whose contents are known from their names: those of C, C++, POSIX, MPI and CUDA.
//!
//! Each list is of words, and a word that ends in `*` stands for all that begin so. Only a folder
//! that a library owns is listed with a `*`, since a user's header may have any other name.

use std::collections::HashSet;

/// Headers that belong together.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Family {
    headers: &'static str,
    /// The macros that these headers define and that a back end may not supply.
    macros: &'static str,
    /// The words that show that device code uses these headers. Host headers have none.
    signs: &'static str,
}

const fn host(headers: &'static str, macros: &'static str) -> Family {
    device(headers, macros, "")
}

const fn device(headers: &'static str, macros: &'static str, signs: &'static str) -> Family {
    Family {
        headers,
        macros,
        signs,
    }
}

/// Host libraries whose headers bring in those of CUDA's number types.
const NUMERICAL: Family = host(
    "cublas.h cublasLt.h cublasXt.h cublas_api.h cublas_v2.h cudnn.h cusolverDn.h cusolverMg.h \
     cusolverRf.h cusolverSp.h cusolverSp_LOWLEVEL_PREVIEW.h cusolver_common.h cusparse.h \
     cusparseLt.h cusparse_v2.h",
    "CUBLAS* CUDNN* CUSOLVER* CUSPARSE*",
);

static FAMILIES: &[Family] = &[
    // C, with its names in C++.
    host(
        "errno.h cerrno",
        "errno EAGAIN EDOM EILSEQ EINTR EINVAL EIO ENOENT ENOMEM ENOSYS EOVERFLOW ERANGE",
    ),
    host("fenv.h cfenv", "FE_*"),
    host(
        "float.h cfloat",
        "DECIMAL_DIG FLT_EVAL_METHOD FLT_ROUNDS LDBL_*",
    ),
    host(
        "limits.h climits",
        "LONG_BIT MB_LEN_MAX NAME_MAX PATH_MAX SSIZE_MAX WORD_BIT __WORDSIZE",
    ),
    host(
        "math.h cmath",
        "FP_INFINITE FP_NAN FP_NORMAL FP_SUBNORMAL FP_ZERO HUGE_VAL* MAXFLOAT",
    ),
    host(
        "stdint.h cstdint inttypes.h cinttypes",
        "INT_FAST* INT_LEAST* PRId* PRIi* PRIu* PRIx* UINT_FAST* UINT_LEAST* __WORDSIZE",
    ),
    host(
        "stdio.h cstdio",
        "BUFSIZ EOF FILENAME_MAX SEEK_CUR SEEK_END SEEK_SET",
    ),
    host("stdlib.h cstdlib", "EXIT_FAILURE EXIT_SUCCESS"),
    host(
        "stdlib.h cstdlib endian.h sys/param.h sys/types.h",
        "BIG_ENDIAN BYTE_ORDER LITTLE_ENDIAN __BIG_ENDIAN __BYTE_ORDER __LITTLE_ENDIAN",
    ),
    host(
        "signal.h csignal",
        "SIGABRT SIGALRM SIGFPE SIGINT SIGKILL SIGSEGV SIGTERM SIGUSR*",
    ),
    host("stdarg.h cstdarg", "va_arg va_copy va_end va_start"),
    host(
        "time.h ctime sys/time.h",
        "CLOCKS_PER_SEC CLOCK_MONOTONIC* CLOCK_REALTIME*",
    ),
    host("complex.h", "I _Complex_I"),
    host("wchar.h cwchar", "WCHAR_MAX WCHAR_MIN WEOF"),
    host(
        "cctype ciso646 clocale csetjmp cstdalign cstdbool cstddef cstring ctgmath ctype.h cuchar \
         cwctype iso646.h locale.h setjmp.h stdalign.h stdbool.h stddef.h string.h tgmath.h uchar.h \
         wctype.h",
        "",
    ),
    // C++. A test of a feature's macro rightly finds what the back end has.
    host(
        "algorithm any array atomic barrier bit bitset charconv chrono codecvt compare complex \
         concepts condition_variable coroutine deque exception execution expected filesystem format \
         forward_list fstream functional future initializer_list iomanip ios iosfwd iostream istream \
         iterator latch limits list locale map mdspan memory memory_resource mutex new numbers numeric \
         optional ostream print queue random ranges ratio regex scoped_allocator semaphore set \
         shared_mutex source_location span sstream stack stdexcept stop_token streambuf string \
         string_view strstream syncstream system_error thread tuple type_traits typeindex typeinfo \
         unordered_map unordered_set utility valarray variant vector version bits/stdc++.h",
        "",
    ),
    // The system.
    host(
        "unistd.h",
        "F_OK R_OK STDERR_FILENO STDIN_FILENO STDOUT_FILENO W_OK X_OK _POSIX_* _SC_* _XOPEN_VERSION",
    ),
    host("fcntl.h", "O_*"),
    host("pthread.h", "PTHREAD_*"),
    host(
        "sys/mman.h",
        "MADV_* MAP_ANON* MAP_FAILED MAP_FIXED MAP_HUGE* MAP_PRIVATE MAP_SHARED PROT_*",
    ),
    host("sys/param.h", "MAX MAXPATHLEN MIN PATH_MAX"),
    host("sys/stat.h", "S_IF* S_IR* S_IS* S_IW* S_IX*"),
    host("dlfcn.h", "RTLD_*"),
    host("sys/resource.h", "RLIMIT_* RUSAGE_*"),
    host(
        "alloca.h dirent.h getopt.h libgen.h malloc.h memory.h omp.h sched.h semaphore.h strings.h \
         sys/file.h sys/ioctl.h sys/sysinfo.h sys/timeb.h sys/times.h sys/utsname.h sys/wait.h",
        "",
    ),
    host("mpi.h", "MPICH* MPI_* OMPI_* OPEN_MPI"),
    // CUDA's host side.
    host(
        "cuda.h cudaEGL.h cudaGL.h cudaProfiler.h cudaTypedefs.h",
        "CUDAAPI CU_* __cuda_cuda_h__",
    ),
    host(
        "builtin_types.h channel_descriptor.h cuda_device_runtime_api.h cuda_egl_interop.h \
         cuda_gl_interop.h cuda_occupancy.h cuda_profiler_api.h cuda_runtime.h cuda_runtime_api.h \
         cuda_surface_types.h cuda_texture_types.h device_atomic_functions.h \
         device_double_functions.h device_functions.h device_launch_parameters.h device_types.h \
         driver_functions.h driver_types.h host_defines.h library_types.h math_functions.h \
         surface_types.h texture_types.h vector_functions.h vector_types.h",
        "CUDARTAPI cuda* __CUDA_RUNTIME_API_H__ __CUDA_RUNTIME_H__ __DRIVER_TYPES_H__ __VECTOR_TYPES_H__",
    ),
    NUMERICAL,
    host("curand.h", "CURAND*"),
    host("nccl.h", "NCCL_*"),
    host("npp.h nppcore.h nppdefs.h nppi.h npps.h", "NPP_*"),
    host(
        "nvToolsExt.h nvToolsExtCuda.h nvToolsExtCudaRt.h nvtx3/*",
        "NVTX_*",
    ),
    host("nvml.h nvrtc.h", "NVML_* NVRTC_*"),
    // CUDA's device libraries.
    device("assert.h cassert", "", "assert*"),
    device(
        "cooperative_groups.h cooperative_groups/*",
        "_CG_* _COOPERATIVE_GROUPS_H_",
        "cooperative_groups*",
    ),
    device("cub/*", "CUB_*", "cub"),
    device(
        "cuComplex.h",
        "CU_COMPLEX_H_",
        "cuC* cuDoubleC* cuFloatC* make_cu*",
    ),
    device(
        "cuda/std/* cuda/access_property cuda/algorithm cuda/annotated_ptr cuda/atomic cuda/barrier \
         cuda/bit cuda/cmath cuda/discard_memory cuda/functional cuda/iterator cuda/latch cuda/mdspan \
         cuda/memory cuda/memory_resource cuda/numeric cuda/pipeline cuda/ptx cuda/semaphore \
         cuda/stream_ref cuda/type_traits cuda/utility cuda/version cuda/warp cuda/work_stealing",
        "CCCL_* _CCCL_* _LIBCUDACXX_*",
        "cuda*",
    ),
    device(
        "cuda_awbarrier.h cuda_awbarrier_primitives.h",
        "",
        "nvcuda* __mbarrier*",
    ),
    device(
        "cuda_bf16.h cuda_bf16.hpp",
        "CUDART_* __CUDA_BF16_H__ __CUDA_BF16_TYPES_EXIST__",
        "nv_bfloat* __nv_bfloat* __bfloat* __float2bfloat*",
    ),
    device(
        "cuda_fp16.h cuda_fp16.hpp cuda_fp4.h cuda_fp6.h cuda_fp8.h",
        "CUDART_* __CUDA_FP*",
        "half half2 __half* __float2half* __floats2half* __nv_fp*",
    ),
    device(
        "cuda_pipeline.h cuda_pipeline_primitives.h",
        "",
        "nvcuda* __pipeline*",
    ),
    device("cufft.h cufftXt.h cufftw.h", "CUFFT*", "cufft*"),
    device(
        "curand_discrete.h curand_discrete2.h curand_globals.h curand_kernel.h curand_lognormal.h \
         curand_mrg32k3a.h curand_mtgp32.h curand_mtgp32_host.h curand_mtgp32_kernel.h \
         curand_mtgp32dc_p_11213.h curand_normal.h curand_normal_static.h curand_philox4x32_x.h \
         curand_poisson.h curand_precalc.h curand_uniform.h",
        "CURAND*",
        "curand*",
    ),
    device("math_constants.h", "CUDART_*", "CUDART_*"),
    device(
        "mma.h",
        "__CUDA_MMA_H__",
        "nvcuda* half half2 __half* __nv_bfloat*",
    ),
    device("nv/target", "NV_*", "NV_*"),
    device("thrust/*", "THRUST_*", "thrust*"),
];

/// Macros that tell of the compiler, the system or the language. No header is taken to define them.
const PREDEFINED: &str = "BRANCHSTAT_* CUDART_VERSION CUDA_VERSION WIN32 WIN64 _AIX _CRAYC _MSC_* \
    _MSVC_LANG _M_ARM* _M_IX86 _M_X64 _NVHPC_CUDA _OPENACC _OPENMP _WIN32 _WIN64 __ANDROID__ __APPLE__ \
    __ARM_* __AVX* __BYTE_ORDER__ __CUDACC* __CUDA_ARCH* __CUDA__ __CYGWIN__ __DEVICE_EMULATION__ \
    __EMSCRIPTEN__ __FAST_MATH__ __FMA__ __FreeBSD__ __GNUC* __GNUG__ __HIPCC* __HIP_* __HIP__ __ICC \
    __INTELLISENSE__ __INTEL_* __LP64__ __MACH__ __MINGW* __NVCC__ __NVCOMPILER* __OPENCL_* __ORDER_* \
    __PGI __QNX__ __SIZEOF_* __SSE* __STDC* __SYCL_* __aarch64__ __arm__ __clang* __cplusplus __cpp_* \
    __has_* __i386__ __linux __linux__ __powerpc* __unix __unix__ __x86_64 __x86_64__";

fn has(list: &str, name: &str) -> bool {
    list.split(' ').any(|word| match word.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == word,
    })
}

impl Family {
    /// The families that a header is in. A header that is not known is in none.
    pub fn all_of(header: &str) -> impl Iterator<Item = &'static Self> {
        let families = FAMILIES.iter();
        families.filter(move |family| has(family.headers, header))
    }

    pub fn may_define(&self, name: &str) -> bool {
        has(self.macros, name)
    }

    /// Whether device code with these words uses this family.
    pub fn is_used(&self, mentions: &HashSet<&str>) -> bool {
        !self.signs.is_empty() && mentions.iter().any(|word| has(self.signs, word))
    }
}

/// Whether the header belongs to C, C++, POSIX, MPI or CUDA.
pub fn is_known(header: &str) -> bool {
    Family::all_of(header).next().is_some()
}

pub(crate) fn is_predefined(name: &str) -> bool {
    has(PREDEFINED, name)
}

/// The headers of number types that device code uses, and gets only through a host library's.
pub(crate) fn implied(header: &str, mentions: &HashSet<&str>) -> Vec<&'static str> {
    let mut types = vec!["cuComplex.h", "cuda_bf16.h", "cuda_fp16.h"];
    types.retain(|own| {
        has(NUMERICAL.headers, header) && Family::all_of(own).any(|it| it.is_used(mentions))
    });
    types
}

pub(crate) fn is_device_namespace(name: &str) -> bool {
    has(
        "std cooperative_groups cub cuda nvcuda wmma branchstat",
        name,
    )
}
