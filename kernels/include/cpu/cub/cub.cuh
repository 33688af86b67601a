// CUB's everyday algorithms for a block or a warp. They need no temporary storage here.
#pragma once

#include <cuda_bf16.h>

#include <cuda/functional>

#include "movement.h"
#include "reduce.h"
#include "scan.h"

#define BlockAdjacentDifference BRANCHSTAT_LACKS(this part of CUB, BlockAdjacentDifference)
#define BlockDiscontinuity BRANCHSTAT_LACKS(this part of CUB, BlockDiscontinuity)
#define BlockExchange BRANCHSTAT_LACKS(this part of CUB, BlockExchange)
#define BlockHistogram BRANCHSTAT_LACKS(this part of CUB, BlockHistogram)
#define BlockMergeSort BRANCHSTAT_LACKS(this part of CUB, BlockMergeSort)
#define BlockRadixRank BRANCHSTAT_LACKS(this part of CUB, BlockRadixRank)
#define BlockRunLengthDecode BRANCHSTAT_LACKS(this part of CUB, BlockRunLengthDecode)
#define BlockShuffle BRANCHSTAT_LACKS(this part of CUB, BlockShuffle)
#define WarpExchange BRANCHSTAT_LACKS(this part of CUB, WarpExchange)
#define WarpLoad BRANCHSTAT_LACKS(this part of CUB, WarpLoad)
#define WarpMergeSort BRANCHSTAT_LACKS(this part of CUB, WarpMergeSort)
#define WarpStore BRANCHSTAT_LACKS(this part of CUB, WarpStore)
#define HeadSegmentedSum BRANCHSTAT_LACKS(this part of CUB, HeadSegmentedSum)
#define HeadSegmentedReduce BRANCHSTAT_LACKS(this part of CUB, HeadSegmentedReduce)
#define TailSegmentedSum BRANCHSTAT_LACKS(this part of CUB, TailSegmentedSum)
#define TailSegmentedReduce BRANCHSTAT_LACKS(this part of CUB, TailSegmentedReduce)
