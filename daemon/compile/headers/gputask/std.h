/* Stands for <cmath>, <cstdint> and their like. */
#pragma once

#include <stdint.h>

namespace std
{

#define GPUTASK_USING(name) using ::name;
#define GPUTASK_USING_MATH(name) GPUTASK_USING(name) GPUTASK_USING(name##f)
GPUTASK_UNARY_MATH(GPUTASK_USING_MATH)
GPUTASK_BINARY_MATH(GPUTASK_USING_MATH)
GPUTASK_MATH_TESTS(GPUTASK_USING)

/* clang-format off */
#define GPUTASK_OTHER_NAMES(X)                                                                     \
    X(abs) X(fma) X(frexp) X(ldexp) X(llrint) X(llround) X(lrint) X(lround) X(max) X(min) X(modf)  \
    X(free) X(malloc) X(memcpy) X(memset) X(printf) X(ptrdiff_t) X(size_t) X(intptr_t)             \
    X(uintptr_t) X(int8_t) X(int16_t) X(int32_t) X(int64_t) X(uint8_t) X(uint16_t) X(uint32_t)     \
    X(uint64_t)
/* clang-format on */
GPUTASK_OTHER_NAMES(GPUTASK_USING)

} // namespace std
