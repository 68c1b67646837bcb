/* Comes before every source that NVRTC compiles. */
#pragma once

#define INFINITY (__builtin_bit_cast(float, 0x7f800000))
#define NAN (__builtin_bit_cast(float, 0x7fc00000))
#define offsetof(type, member) ((size_t)__INTADDR__(&((type *)0)->member))

#include <gputask/standard.h>

#include <gputask/print.h>
