/* Kernels that the host device cannot run. nvcc builds them into each binary format. */
#include <cooperative_groups.h>

#define KERNEL extern "C" __global__ void

KERNEL triple(long long *x, int more)
{
    *x = 3 * *x + more;
}

/* Each block sees that all have arrived. */
KERNEL meet(unsigned long long *arrived, unsigned long long *seen)
{
    if (threadIdx.x == 0)
        atomicAdd(arrived, 1ull);
    cooperative_groups::this_grid().sync();
    if (threadIdx.x == 0)
        seen[blockIdx.x] = atomicAdd(arrived, 0ull);
}

/* Each block adds up the numbers below `count`, by way of other threads' shared memory. */
KERNEL mirror(unsigned long long *total, unsigned count)
{
    extern __shared__ unsigned words[];
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x)
        words[i] = i;
    __syncthreads();
    unsigned long long sum = 0;
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x)
        sum += words[count - 1 - i];
    atomicAdd(total, sum);
}

KERNEL __launch_bounds__(128) narrow(unsigned long long *total)
{
    atomicAdd(total, 1ull);
}

static __device__ unsigned long long now()
{
    unsigned long long time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time)::"memory");
    return time;
}

/* Records when it began and ended. */
KERNEL timed(unsigned long long *interval, unsigned long long nanoseconds)
{
    unsigned long long start = now(), end;
    do
        end = now();
    while (end - start < nanoseconds);
    interval[0] = start;
    interval[1] = end;
}

__device__ long long calls;

KERNEL call_count(long long *x)
{
    *x = ++calls;
}

/* Its symbol has its types. */
__global__ void typed(double *y, const double *x, float scale)
{
    *y = scale * *x;
}
