/* Built by nvcc, so that these use the driver's own printf and assert. */
#include <cassert>
#include <cstdio>

extern "C" __global__ void say(long long *count, char letter)
{
    printf("%c%lld;", letter, ++*count);
}

extern "C" __global__ void insist(int answer)
{
    assert(answer == 42);
}
