/* Makes CUDA source plain C++. It includes no system header, which would take longer to compile
 * than most sources do. Its macros expand to no word that a source might define as a macro too. */
#pragma once

#include <gputask/abi.h>
#include <gputask/refused.h>

#define __CUDACC__ 1
/* All else is hidden, so the visible functions of an object are its kernels. */
#define __global__ __attribute__((__used__, __visibility__("protected")))
#define __device__
#define __host__
/* Kept out of the sections that hold variables. Each has its own, since a const one and another
 * cannot share one. */
#define __constant__ GPUTASK_SECTION(__COUNTER__)
#define GPUTASK_SECTION(number) __attribute__((__section__(".constant." GPUTASK_STRING(number))))
#define GPUTASK_STRING(text) #text
#define __managed__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
#define __maxnreg__(registers)

#define NULL __null
#define INFINITY (__builtin_inff())
#define NAN (__builtin_nanf(""))
#define offsetof(type, member) __builtin_offsetof(type, member)

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef long clock_t;

extern "C" {
void *memcpy(void *, const void *, size_t) noexcept;
void *memset(void *, int, size_t) noexcept;
void *malloc(size_t) noexcept;
void free(void *) noexcept;
extern gputask_exports gputask_exported __attribute__((visibility("protected")));
}

#include <gputask/standard.h>

#include <gputask/intrinsics.h>

#include <gputask/functions.h>

namespace gputask
{

/* Constant as far as a kernel can tell, so that it is looked up once. */
__attribute__((const, noinline)) inline const gputask_place *place()
{
    return gputask_exported.place();
}

template <class T> T take(const unsigned char *&values)
{
    alignas(T) unsigned char aligned[sizeof(T)];

    memcpy(aligned, values, sizeof(T));
    values += sizeof(T);
    return *(T *)aligned;
}

template <class Pointer, Pointer Kernel> struct kernel;

template <class... Parameter, void (*Kernel)(Parameter...)>
struct kernel<void (*)(Parameter...), Kernel> {
    /* A constructor, because only braces fix the order in which the arguments are taken. */
    kernel(gputask_place *place, Parameter... arguments)
    {
        const gputask_index size = place->block_size;

        for (unsigned z = 0; z < size.z; z++)
            for (unsigned y = 0; y < size.y; y++)
                for (unsigned x = 0; x < size.x; x++) {
                    place->thread = {x, y, z};
                    Kernel(arguments...);
                }
    }

    static void run_block(gputask_place *place, const unsigned char *values)
    {
        kernel{place, take<Parameter>(values)...};
    }

    static constexpr unsigned sizes[] = {sizeof(Parameter)..., 0};

    static constexpr gputask_entry gputask_describe(const char *name)
    {
        return {name, run_block, sizeof...(Parameter), sizes};
    }
};

template <class... Parameter, void (*Kernel)(Parameter...)>
constexpr unsigned kernel<void (*)(Parameter...), Kernel>::sizes[];

} // namespace gputask

template <class Pointer, Pointer Kernel> using gputask_kernel = gputask::kernel<Pointer, Kernel>;
template <class... Parameter>
auto gputask_without_noexcept(void (*pointer)(Parameter...)) -> decltype(pointer);

#define GPUTASK_ENTRY(...)                                                                         \
    gputask_kernel<decltype(gputask_without_noexcept(&__VA_ARGS__)), &__VA_ARGS__>::gputask_describe

#define GPUTASK_PLACE(Type, member)                                                                \
    inline Type gputask_##member()                                                                 \
    {                                                                                              \
        const gputask_index &index = gputask::place()->member;                                     \
        return {index.x, index.y, index.z};                                                        \
    }
GPUTASK_PLACE(uint3, thread)
GPUTASK_PLACE(uint3, block)
GPUTASK_PLACE(dim3, block_size)
GPUTASK_PLACE(dim3, grid_size)

#define threadIdx (gputask_thread())
#define blockIdx (gputask_block())
#define blockDim (gputask_block_size())
#define gridDim (gputask_grid_size())

#include <gputask/print.h>
