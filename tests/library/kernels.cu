/* The kernels of all the library's tests that run on both devices. */
#include "kernels.h"

#define KERNEL extern "C" __global__ void

#ifdef __CUDA_ARCH__
static __device__ void sleep_ms(uint32_t milliseconds)
{
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start)::"memory");
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
    while (now - start < milliseconds * 1000000ull);
}
#else
static void sleep_ms(uint32_t milliseconds)
{
    while (milliseconds--)
        __nanosleep(1000000);
}
#endif

static __device__ int thread_index()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

/* ---- On single cells ---- */

KERNEL set(int64_t *out, int64_t value)
{
    *out = value;
}

KERNEL add(int64_t *out, const int64_t *in, int64_t amount)
{
    *out = *in + amount;
}

KERNEL sum(int64_t *out, const int64_t *a, const int64_t *b)
{
    *out = *a + *b;
}

/* Counts its threads. */
KERNEL count(void *total)
{
    atomicAdd((unsigned long long *)total, 1ull);
}

KERNEL gather(int64_t *out, sources from)
{
    *out = 0;
    for (int i = 0; i < SOURCE_COUNT; i++)
        *out += (i + 1) * *from.cells[i];
}

KERNEL linger(int64_t *out, uint32_t milliseconds)
{
    sleep_ms(milliseconds);
    ++*out;
}

KERNEL poke(uint64_t address)
{
    *(volatile int *)address = 1;
}

/* ---- Arguments ---- */

KERNEL scatter(int32_t offset, scattering job)
{
    for (int i = 0; i < job.count; i++)
        job.to[i] = (int64_t)(job.from[i] * job.scale) + job.shift + offset;
}

KERNEL widths(int8_t a, double b, uint16_t c, double *out, float d, bool e, int64_t f, uint8_t g,
              int32_t h)
{
    const double all[] = {(double)a, b, (double)c, d, (double)e, (double)f, (double)g, (double)h};
    for (int i = 0; i < 8; i++)
        out[i] = all[i];
}

/* Each thread of a grid of three dimensions adds its own number to its own element. */
KERNEL locate(int64_t *out)
{
    int64_t block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int64_t thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    int64_t number = block * (blockDim.x * blockDim.y * blockDim.z) + thread;
    out[number] += number + 1;
}

/* ---- On vectors ---- */

KERNEL axpy(int n, double a, const double *x, double *y)
{
    int i = thread_index();
    if (i < n)
        y[i] += a * x[i];
}

/* Skips the border. */
KERNEL smooth(int n, const double *in, double *out)
{
    int i = thread_index();
    if (i > 0 && i < n - 1)
        out[i] = in[i - 1] + in[i] + in[i + 1];
}

KERNEL diffuse(int n, const double *in, double *out)
{
    int i = thread_index();
    if (i < n)
        out[i] = 0.9 * in[i] + 0.05 * (in[(i + n - 1) % n] + in[(i + 1) % n]);
}

KERNEL exceeds(int64_t *go, const double *value, double bound)
{
    *go = *value > bound;
}

KERNEL laplacian(int n, const double *in, double *out)
{
    int i = thread_index();
    if (i < n)
        out[i] = 2 * in[i] - (i > 0 ? in[i - 1] : 0) - (i < n - 1 ? in[i + 1] : 0);
}

KERNEL step_along(int n, double sign, const double *over, const double *under, const double *x,
                  double *y)
{
    int i = thread_index();
    if (i < n)
        y[i] += sign * *over / *under * x[i];
}

KERNEL turn(int n, const double *over, const double *under, const double *r, double *p)
{
    int i = thread_index();
    if (i < n)
        p[i] = r[i] + *over / *under * p[i];
}

/* ---- Random programs. All have the same parameters, so that only its function tells one node of a
 * graph from another. model.c says the same in C. ---- */

#define STEP(name)                                                                                 \
    KERNEL name(void *out, uint64_t n, const void *a, uint64_t na, const void *b, uint64_t nb,     \
                uint64_t salt)
#define INPUTS digest(a, na, digest(b, nb, salt))

STEP(mix)
{
    stamp(out, n, INPUTS);
}

STEP(blend)
{
    stamp(out, n, digest(out, n, INPUTS));
}

STEP(deposit)
{
    uint64_t value = INPUTS;
    if (n > 0)
        atomicAdd((unsigned long long *)out + spot(value % SPOT_COUNT, n),
                  (unsigned long long)value);
}

STEP(decide)
{
    *(uint64_t *)out = INPUTS % 3;
}

STEP(factor)
{
    uint64_t value = INPUTS;
    for (uint64_t i = 0; i < n; i++)
        ((double *)out)[i] = factor_element(value, i);
}

/* ---- With a variable. Each client loads its own copy of such a module, so this part is left out
 * unless a test needs it. ---- */

#ifdef WITH_LEDGER
/* The daemon does not track this, so only a token can order its users. */
__device__ uint64_t ledger[LEDGER_PAGE * LEDGER_PAGES];

KERNEL post(int64_t value, uint32_t milliseconds)
{
    sleep_ms(milliseconds);
    ledger[0] = value;
}

KERNEL fetch(int64_t *out)
{
    *out = ledger[0];
}

KERNEL note(uint64_t line, const void *a, uint64_t na, uint64_t salt, bool first)
{
    ledger[line] = first ? 0 : scramble(ledger[line], digest(a, na, salt));
}

KERNEL recall(uint64_t line, void *out, uint64_t n, uint64_t salt)
{
    stamp(out, n, scramble(ledger[line], salt));
}
#endif
