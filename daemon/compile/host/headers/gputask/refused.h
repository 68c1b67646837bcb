/* A block's threads run one after another, so they can share nothing and wait for nothing. The
 * compiler's driver knows these errors by their first words. */
#pragma once

#define GPUTASK_PRAGMA(text) _Pragma(#text)
#define GPUTASK_ERROR(text) GPUTASK_PRAGMA(GCC error #text)
#define GPUTASK_REFUSE(what) GPUTASK_ERROR(the host device cannot run what)

/* clang-format off */
#define __shared__ GPUTASK_REFUSE(shared memory (__shared__))
#define __cluster_dims__(...) GPUTASK_REFUSE(clusters (__cluster_dims__))
#define __syncthreads(...) GPUTASK_REFUSE(barriers (__syncthreads)) 0
#define __syncthreads_and(...) GPUTASK_REFUSE(barriers (__syncthreads_and)) 0
#define __syncthreads_count(...) GPUTASK_REFUSE(barriers (__syncthreads_count)) 0
#define __syncthreads_or(...) GPUTASK_REFUSE(barriers (__syncthreads_or)) 0
#define __activemask(...) GPUTASK_REFUSE(warp operations (__activemask)) 0
#define __all_sync(...) GPUTASK_REFUSE(warp operations (__all_sync)) 0
#define __any_sync(...) GPUTASK_REFUSE(warp operations (__any_sync)) 0
#define __ballot_sync(...) GPUTASK_REFUSE(warp operations (__ballot_sync)) 0
#define __match_all_sync(...) GPUTASK_REFUSE(warp operations (__match_all_sync)) 0
#define __match_any_sync(...) GPUTASK_REFUSE(warp operations (__match_any_sync)) 0
#define __reduce_add_sync(...) GPUTASK_REFUSE(warp operations (__reduce_add_sync)) 0
#define __reduce_and_sync(...) GPUTASK_REFUSE(warp operations (__reduce_and_sync)) 0
#define __reduce_max_sync(...) GPUTASK_REFUSE(warp operations (__reduce_max_sync)) 0
#define __reduce_min_sync(...) GPUTASK_REFUSE(warp operations (__reduce_min_sync)) 0
#define __reduce_or_sync(...) GPUTASK_REFUSE(warp operations (__reduce_or_sync)) 0
#define __reduce_xor_sync(...) GPUTASK_REFUSE(warp operations (__reduce_xor_sync)) 0
#define __shfl_down_sync(...) GPUTASK_REFUSE(warp operations (__shfl_down_sync)) 0
#define __shfl_sync(...) GPUTASK_REFUSE(warp operations (__shfl_sync)) 0
#define __shfl_up_sync(...) GPUTASK_REFUSE(warp operations (__shfl_up_sync)) 0
#define __shfl_xor_sync(...) GPUTASK_REFUSE(warp operations (__shfl_xor_sync)) 0
#define __syncwarp(...) GPUTASK_REFUSE(warp operations (__syncwarp)) 0
/* clang-format on */
