/* The rest of CUDA's scalar functions. They are templates in a namespace of their own, so that a
 * source may still define any of them, and may have a kernel with such a name as `norm`. */
#pragma once

#define GPUTASK_FUNCTION template <class = void> inline
/* Parameter lists. */
#define GPUTASK_1(T) (T a)
#define GPUTASK_2(T) (T a, T b)
#define GPUTASK_3(T) (T a, T b, T c)
#define GPUTASK_4(T) (T a, T b, T c, T d)

#include <gputask/integers.h>
#include <gputask/rounding.h>
#include <gputask/special.h>

/* clang-format off */
namespace gputask_cuda
{

/* The host has one kind of cache, and its atomics have the widest scope. */
#define GPUTASK_LOAD(name) template <class T> T name(const T *address) { return *address; }
#define GPUTASK_STORE(name) template <class T> void name(T *address, decltype(T()) value) { *address = value; }
#define GPUTASK_SCOPE(name, scope)                                                                 \
    template <class T, class... Operand> T name##scope(T *address, Operand... operands) { return name(address, operands...); }
#define GPUTASK_SCOPES(name) GPUTASK_SCOPE(atomic##name, _block) GPUTASK_SCOPE(atomic##name, _system)
GPUTASK_LOAD(__ldca) GPUTASK_LOAD(__ldcg) GPUTASK_LOAD(__ldcs) GPUTASK_LOAD(__ldcv) GPUTASK_LOAD(__ldlu)
GPUTASK_STORE(__stcg) GPUTASK_STORE(__stcs) GPUTASK_STORE(__stwb) GPUTASK_STORE(__stwt)
GPUTASK_SCOPES(Add) GPUTASK_SCOPES(Sub) GPUTASK_SCOPES(Exch) GPUTASK_SCOPES(Min) GPUTASK_SCOPES(Max) GPUTASK_SCOPES(And)
GPUTASK_SCOPES(Or) GPUTASK_SCOPES(Xor) GPUTASK_SCOPES(Inc) GPUTASK_SCOPES(Dec) GPUTASK_SCOPES(CAS)

} // namespace gputask_cuda
/* clang-format on */

using namespace gputask_cuda;
