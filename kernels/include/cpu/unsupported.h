// What the CPU back end lacks, refused by name. Include it last: the names become macros. Words
// that may also be a user's own, such as `texture`, are left alone.
#pragma once

#include "refuse.h"
#include "unsupported_simd.h"

#ifdef __clang__
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wkeyword-macro"
#endif
#define asm BRANCHSTAT_LACKS(inline PTX, asm)
// The system's headers use these two spellings, so they cannot be errors. A warning is silent
// there and names the cause in a user's file, where the PTX then fails to assemble.
#define BRANCHSTAT_WARN_OF_PTX(name) \
  BRANCHSTAT_DIAGNOSE(warning, the CPU back end lacks inline PTX (name); run this kernel on a GPU)
#define __asm__ BRANCHSTAT_WARN_OF_PTX(__asm__) __asm__
#define __asm BRANCHSTAT_WARN_OF_PTX(__asm) __asm
#ifdef __clang__
#pragma clang diagnostic pop
#endif

#define cudaTextureObject_t BRANCHSTAT_LACKS(textures, cudaTextureObject_t)
#define CUtexObject BRANCHSTAT_LACKS(textures, CUtexObject)
#define tex1Dfetch BRANCHSTAT_LACKS(textures, tex1Dfetch)
#define tex2Dgather BRANCHSTAT_LACKS(textures, tex2Dgather)
#define tex1D BRANCHSTAT_LACKS(textures, tex1D)
#define tex1DLod BRANCHSTAT_LACKS(textures, tex1DLod)
#define tex1DGrad BRANCHSTAT_LACKS(textures, tex1DGrad)
#define tex2D BRANCHSTAT_LACKS(textures, tex2D)
#define tex2DLod BRANCHSTAT_LACKS(textures, tex2DLod)
#define tex2DGrad BRANCHSTAT_LACKS(textures, tex2DGrad)
#define tex3D BRANCHSTAT_LACKS(textures, tex3D)
#define tex3DLod BRANCHSTAT_LACKS(textures, tex3DLod)
#define tex3DGrad BRANCHSTAT_LACKS(textures, tex3DGrad)
#define tex1DLayered BRANCHSTAT_LACKS(textures, tex1DLayered)
#define tex1DLayeredLod BRANCHSTAT_LACKS(textures, tex1DLayeredLod)
#define tex1DLayeredGrad BRANCHSTAT_LACKS(textures, tex1DLayeredGrad)
#define tex2DLayered BRANCHSTAT_LACKS(textures, tex2DLayered)
#define tex2DLayeredLod BRANCHSTAT_LACKS(textures, tex2DLayeredLod)
#define tex2DLayeredGrad BRANCHSTAT_LACKS(textures, tex2DLayeredGrad)
#define texCubemap BRANCHSTAT_LACKS(textures, texCubemap)
#define texCubemapLod BRANCHSTAT_LACKS(textures, texCubemapLod)
#define texCubemapGrad BRANCHSTAT_LACKS(textures, texCubemapGrad)
#define texCubemapLayered BRANCHSTAT_LACKS(textures, texCubemapLayered)
#define texCubemapLayeredLod BRANCHSTAT_LACKS(textures, texCubemapLayeredLod)
#define texCubemapLayeredGrad BRANCHSTAT_LACKS(textures, texCubemapLayeredGrad)

#define cudaSurfaceObject_t BRANCHSTAT_LACKS(surfaces, cudaSurfaceObject_t)
#define surf1Dread BRANCHSTAT_LACKS(surfaces, surf1Dread)
#define surf1Dwrite BRANCHSTAT_LACKS(surfaces, surf1Dwrite)
#define surf2Dread BRANCHSTAT_LACKS(surfaces, surf2Dread)
#define surf2Dwrite BRANCHSTAT_LACKS(surfaces, surf2Dwrite)
#define surf3Dread BRANCHSTAT_LACKS(surfaces, surf3Dread)
#define surf3Dwrite BRANCHSTAT_LACKS(surfaces, surf3Dwrite)
#define surf1DLayeredread BRANCHSTAT_LACKS(surfaces, surf1DLayeredread)
#define surf1DLayeredwrite BRANCHSTAT_LACKS(surfaces, surf1DLayeredwrite)
#define surf2DLayeredread BRANCHSTAT_LACKS(surfaces, surf2DLayeredread)
#define surf2DLayeredwrite BRANCHSTAT_LACKS(surfaces, surf2DLayeredwrite)
#define surfCubemapread BRANCHSTAT_LACKS(surfaces, surfCubemapread)
#define surfCubemapwrite BRANCHSTAT_LACKS(surfaces, surfCubemapwrite)
#define surfCubemapLayeredread BRANCHSTAT_LACKS(surfaces, surfCubemapLayeredread)
#define surfCubemapLayeredwrite BRANCHSTAT_LACKS(surfaces, surfCubemapLayeredwrite)

#define __nv_fp8_e4m3 BRANCHSTAT_LACKS(8-bit floats, __nv_fp8_e4m3)
#define __nv_fp8_e5m2 BRANCHSTAT_LACKS(8-bit floats, __nv_fp8_e5m2)

#define cudaLaunchDevice BRANCHSTAT_LACKS(device-side launches, cudaLaunchDevice)
#define cudaGetParameterBuffer BRANCHSTAT_LACKS(device-side launches, cudaGetParameterBuffer)
#define cudaStreamTailLaunch BRANCHSTAT_LACKS(device-side launches, cudaStreamTailLaunch)
#define cudaStreamFireAndForget BRANCHSTAT_LACKS(device-side launches, cudaStreamFireAndForget)
#define cudaGridDependencySynchronize \
  BRANCHSTAT_LACKS(device-side launches, cudaGridDependencySynchronize)
#define cudaTriggerProgrammaticLaunchCompletion \
  BRANCHSTAT_LACKS(device-side launches, cudaTriggerProgrammaticLaunchCompletion)
#define cudaGraphLaunch BRANCHSTAT_LACKS(device-side launches, cudaGraphLaunch)
#define cudaGraphConditionalHandle BRANCHSTAT_LACKS(graph conditionals, cudaGraphConditionalHandle)
#define cudaGraphSetConditional BRANCHSTAT_LACKS(graph conditionals, cudaGraphSetConditional)

#define __cluster_dims__ BRANCHSTAT_LACKS(clusters, __cluster_dims__)
#define __clusterDim BRANCHSTAT_LACKS(clusters, __clusterDim)
#define __clusterIdx BRANCHSTAT_LACKS(clusters, __clusterIdx)
#define __clusterDimIsSpecified BRANCHSTAT_LACKS(clusters, __clusterDimIsSpecified)
#define __clusterGridDimInClusters BRANCHSTAT_LACKS(clusters, __clusterGridDimInClusters)
#define __clusterRelativeBlockIdx BRANCHSTAT_LACKS(clusters, __clusterRelativeBlockIdx)
#define __clusterRelativeBlockRank BRANCHSTAT_LACKS(clusters, __clusterRelativeBlockRank)
#define __clusterSizeInBlocks BRANCHSTAT_LACKS(clusters, __clusterSizeInBlocks)
#define __cluster_barrier_arrive BRANCHSTAT_LACKS(clusters, __cluster_barrier_arrive)
#define __cluster_barrier_arrive_relaxed \
  BRANCHSTAT_LACKS(clusters, __cluster_barrier_arrive_relaxed)
#define __cluster_barrier_wait BRANCHSTAT_LACKS(clusters, __cluster_barrier_wait)
#define __cluster_map_shared_rank BRANCHSTAT_LACKS(clusters, __cluster_map_shared_rank)
#define __cluster_query_shared_rank BRANCHSTAT_LACKS(clusters, __cluster_query_shared_rank)
#define __threadfence_cluster BRANCHSTAT_LACKS(clusters, __threadfence_cluster)

#define __isGlobal BRANCHSTAT_LACKS(address spaces, __isGlobal)
#define __isShared BRANCHSTAT_LACKS(address spaces, __isShared)
#define __isConstant BRANCHSTAT_LACKS(address spaces, __isConstant)
#define __isLocal BRANCHSTAT_LACKS(address spaces, __isLocal)
#define __isGridConstant BRANCHSTAT_LACKS(address spaces, __isGridConstant)
#define __cvta_generic_to_global BRANCHSTAT_LACKS(address spaces, __cvta_generic_to_global)
#define __cvta_global_to_generic BRANCHSTAT_LACKS(address spaces, __cvta_global_to_generic)
#define __cvta_generic_to_shared BRANCHSTAT_LACKS(address spaces, __cvta_generic_to_shared)
#define __cvta_shared_to_generic BRANCHSTAT_LACKS(address spaces, __cvta_shared_to_generic)
#define __cvta_generic_to_constant BRANCHSTAT_LACKS(address spaces, __cvta_generic_to_constant)
#define __cvta_constant_to_generic BRANCHSTAT_LACKS(address spaces, __cvta_constant_to_generic)
#define __cvta_generic_to_local BRANCHSTAT_LACKS(address spaces, __cvta_generic_to_local)
#define __cvta_local_to_generic BRANCHSTAT_LACKS(address spaces, __cvta_local_to_generic)

#define __nv_atomic_load BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_load)
#define __nv_atomic_load_n BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_load_n)
#define __nv_atomic_store BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_store)
#define __nv_atomic_store_n BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_store_n)
#define __nv_atomic_exchange BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_exchange)
#define __nv_atomic_exchange_n BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_exchange_n)
#define __nv_atomic_compare_exchange BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_compare_exchange)
#define __nv_atomic_compare_exchange_n \
  BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_compare_exchange_n)
#define __nv_atomic_thread_fence BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_thread_fence)
#define __nv_atomic_add BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_add)
#define __nv_atomic_sub BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_sub)
#define __nv_atomic_and BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_and)
#define __nv_atomic_or BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_or)
#define __nv_atomic_xor BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_xor)
#define __nv_atomic_min BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_min)
#define __nv_atomic_max BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_max)
#define __nv_atomic_fetch_add BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_fetch_add)
#define __nv_atomic_fetch_sub BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_fetch_sub)
#define __nv_atomic_fetch_and BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_fetch_and)
#define __nv_atomic_fetch_or BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_fetch_or)
#define __nv_atomic_fetch_xor BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_fetch_xor)
#define __nv_atomic_fetch_min BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_fetch_min)
#define __nv_atomic_fetch_max BRANCHSTAT_LACKS(ordered atomics, __nv_atomic_fetch_max)

#define __brkpt BRANCHSTAT_LACKS(debugger and profiler hooks, __brkpt)
#define __prof_trigger BRANCHSTAT_LACKS(debugger and profiler hooks, __prof_trigger)
