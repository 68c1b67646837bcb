#include <cooperative_groups.h>
#include <stdint.h>
#include <stdio.h>

extern "C" __global__ void step(uint64_t *x, uint64_t add)
{
    *x = *x * 3 + add;
}

struct table {
    uint32_t entries[2000];
};

extern "C" __global__ void mixed(uint8_t small, uint64_t *x, uint16_t index, table t)
{
    *x += small + t.entries[index];
}

/* Sends a value through the last word of that much shared memory. */
extern "C" __global__ void __launch_bounds__(64) through_shared(uint64_t *x, uint64_t bytes)
{
    extern __shared__ volatile uint64_t shared[];
    shared[bytes / 8 - 1] = *x + 1;
    *x = shared[bytes / 8 - 1];
}

/* Needs more of the driver than `step` does: a large stack, the heap and printf's buffer. */
extern "C" __global__ void demanding(uint64_t *x, uint64_t add)
{
    volatile uint64_t stack[512];
    for (int i = 0; i < 512; i++)
        stack[i] = add + i;
    volatile uint64_t *heap = static_cast<uint64_t *>(malloc(sizeof *heap));
    *heap = stack[*x % 512] - *x % 512;
    *x += *heap;
    free(const_cast<uint64_t *>(heap));
    if (add == 0)
        printf("nothing to add\n");
}

/* x[1] counts the blocks that saw all blocks arrive. */
extern "C" __global__ void meet(unsigned long long *x, uint64_t)
{
    if (threadIdx.x == 0)
        atomicAdd(&x[0], 1);
    cooperative_groups::this_grid().sync();
    if (threadIdx.x == 0 && x[0] == gridDim.x)
        atomicAdd(&x[1], 1);
}

/* Lets what follows it start early, takes some milliseconds, and only then counts. */
extern "C" __global__ void count_down_slowly(uint64_t *x, uint64_t by)
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
    for (long long start = clock64(); clock64() - start < 5'000'000;)
        continue;
    *x -= by;
}

#if __CUDA_ARCH__ >= 900
extern "C" __global__ void __cluster_dims__(2, 1, 1) paired(uint64_t *x, uint64_t)
{
    x[blockIdx.x] = cooperative_groups::this_cluster().block_rank() + 1;
}
#endif
