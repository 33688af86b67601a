//! The names of CUDA that the CPU back end lacks. Each becomes a macro, so that the compiler refuses
//! it at the line that uses it, and only in an `#if` that is taken.

use branchstat_source::DeviceCode;

/// The mark of a diagnostic by which the back end refuses a feature. Its headers write it too.
pub(super) const REFUSAL: &str = "the CPU back end lacks";

/// Each feature and its names, with alternatives in braces as in a shell. Words that may also be a
/// user's own, such as `texture`, are left alone.
const FEATURES: &[(&str, &str)] = &[
    (
        "textures",
        "cudaTextureObject_t CUtexObject tex1Dfetch tex2Dgather tex3D{,Lod,Grad} \
         tex{1D,2D,Cubemap}{,Layered}{,Lod,Grad}",
    ),
    (
        "surfaces",
        "cudaSurfaceObject_t surf3D{read,write} surf{1D,2D,Cubemap}{,Layered}{read,write}",
    ),
    ("8-bit floats", "__nv_fp8_{e4m3,e5m2}"),
    (
        "device-side launches",
        "cudaLaunchDevice cudaGetParameterBuffer cudaStream{TailLaunch,FireAndForget} \
         cudaGridDependencySynchronize cudaTriggerProgrammaticLaunchCompletion cudaGraphLaunch",
    ),
    (
        "graph conditionals",
        "cudaGraphConditionalHandle cudaGraphSetConditional",
    ),
    (
        "clusters",
        "__cluster_dims__ __cluster{Dim,Idx,DimIsSpecified,GridDimInClusters,SizeInBlocks} \
         __clusterRelativeBlock{Idx,Rank} __cluster_barrier_{arrive,arrive_relaxed,wait} \
         __cluster_{map,query}_shared_rank __threadfence_cluster",
    ),
    (
        "address spaces",
        "__is{Global,Shared,Constant,Local,GridConstant} \
         __cvta_generic_to_{global,shared,constant,local} \
         __cvta_{global,shared,constant,local}_to_generic",
    ),
    (
        "ordered atomics",
        "__nv_atomic_{load,store,exchange,compare_exchange}{,_n} __nv_atomic_thread_fence \
         __nv_atomic_{,fetch_}{add,sub,and,or,xor,min,max}",
    ),
    ("debugger and profiler hooks", "__brkpt __prof_trigger"),
    (
        "SIMD intrinsics",
        "__v{abs,neg}{,ss}{2,4} __v{add,sub}{,ss,us}{2,4} __v{absdiff,avg,max,min,sad}{s,u}{2,4} \
         __vhaddu{2,4} __v{cmp,set}{eq,ne}{2,4} __v{cmp,set}{ge,gt,le,lt}{s,u}{2,4} \
         __vi{addmax,addmin,bmax,bmin,max3,min3}_{s,u}{16x2,32} \
         __vi{addmax,addmin,max,min,max3,min3}_s{16x2,32}_relu __f{add,mul,fma}2_r{n,z,u,d}",
    ),
];

/// The same for parts of libraries, whose names are a user's to take unless code includes the
/// library. Each begins with the start of its headers' names.
const IN_LIBRARIES: &[(&str, &str, &str)] = &[
    (
        "cub/",
        "this part of CUB",
        "Block{AdjacentDifference,Discontinuity,Exchange,Histogram,MergeSort,RadixRank} \
         Block{RunLengthDecode,Shuffle} Warp{Exchange,Load,MergeSort,Store} \
         {Head,Tail}Segmented{Sum,Reduce}",
    ),
    (
        "curand",
        "this generator",
        "curandState{MRG32k3a,Mtgp32}{,_t}",
    ),
    (
        "curand",
        "this distribution",
        "curand_{poisson,discrete}{,4} curandDiscreteDistribution_t",
    ),
];

/// The `#define` of each name that is lacking.
pub(super) fn macros(code: &DeviceCode) -> String {
    let in_libraries = IN_LIBRARIES.iter().filter(|it| code.includes(it.0));
    let in_libraries = in_libraries.map(|&(_, feature, names)| (feature, names));
    let mut text = String::new();
    for (feature, names) in FEATURES.iter().copied().chain(in_libraries) {
        for name in names.split(' ').flat_map(expand_braces) {
            let message = format!("{REFUSAL} {feature} ({name}); run this kernel on a GPU");
            text += &format!("#define {name} _Pragma(\"GCC error \\\"{message}\\\"\") {name}\n");
        }
    }
    text
}

fn expand_braces(pattern: &str) -> Vec<String> {
    let [before, choices, after] = Vec::from_iter(pattern.splitn(3, ['{', '}']))[..] else {
        return vec![pattern.to_owned()];
    };
    let with = |choice| expand_braces(&format!("{before}{choice}{after}"));
    choices.split(',').flat_map(with).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn braces_expand_as_in_a_shell() {
        let names = super::expand_braces("tex{1,2}D{,Lod}");
        assert_eq!(names, ["tex1D", "tex1DLod", "tex2D", "tex2DLod"]);
    }
}
