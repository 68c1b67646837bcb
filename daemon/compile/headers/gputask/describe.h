/* GPUTASK_DESCRIBE(n, kernel) defines the constant gputask_parameters_n, which describes the
 * kernel's parameters as they are declared. This header comes before the source and its macros.
 *
 * The members of a struct are found by initializing it from objects that convert to any type, and
 * note which one they were asked for. That takes C++14. */
#pragma once

#include <gputask/parameter.h>
#include <gputask/prelude.h>

#ifdef __CUDA_ARCH__
struct __half;
struct __half2;
#endif

namespace gputask
{
namespace describe
{

/* The values of gputask_type. */
enum { UNKNOWN, I8, U8 = 5, F16 = 9, F32, F64, BOOL, LONGEST_RUN = 512 };

template <bool Condition> struct when {
};

template <class T> constexpr int integer_type()
{
    return ((T)-1 < 0 ? I8 : U8) + (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4);
}

/* `bits` has the bit of a number's type, and is 0 for all else. */
template <class T, bool = __is_enum(T)> struct number {
    enum { bits = 0 };
};
template <class T> struct number<T, true> : number<__underlying_type(T)> {
};
#define GPUTASK_DESCRIBE_NUMBER(T, type)                                                           \
    template <> struct number<T> {                                                                 \
        enum { bits = 1 << (type) };                                                               \
    };
#define GPUTASK_DESCRIBE_INTEGER(T)                                                                \
    GPUTASK_DESCRIBE_NUMBER(T, (T)2 == (T)1 ? (int)BOOL : integer_type<T>())
GPUTASK_INTEGERS(GPUTASK_DESCRIBE_INTEGER)
GPUTASK_DESCRIBE_NUMBER(float, F32)
GPUTASK_DESCRIBE_NUMBER(double, F64)
#ifdef __CUDA_ARCH__
GPUTASK_DESCRIBE_NUMBER(__half, F16)
#else
GPUTASK_DESCRIBE_NUMBER(_Float16, F16)
#endif

/* Without qualifiers and array bounds. */
template <class T> struct bare {
    typedef T type;
    enum { is_const = false };
};
template <class T> struct bare<const T> : bare<T> {
    enum { is_const = true };
};
template <class T> struct bare<volatile T> : bare<T> {
};
template <class T> struct bare<const volatile T> : bare<const T> {
};
template <class T> struct bare<T *__restrict__> : bare<T *> {
};
template <class T> struct element : bare<T> {
};
template <class T, size_t N> struct element<T[N]> : element<T> {
};

template <class T> constexpr unsigned short pointee_types();

template <class T> struct value {
    static constexpr gputask_value get()
    {
        return {number<T>::bits, number<T>::bits != 0 ? GPUTASK_VALUE_NUMBER : GPUTASK_VALUE_OTHER,
                false};
    }
};
template <class T> struct value<T *> {
    static constexpr gputask_value get()
    {
        return {pointee_types<typename element<T>::type>(), GPUTASK_VALUE_POINTER,
                element<T>::is_const};
    }
};

#if __cplusplus >= 201402L

struct layout {
    gputask_parameter parameter;
    size_t size;
    bool has_unknown;
};

template <class T> constexpr auto is_aggregate(int) -> decltype((void)T{}, true)
{
    return __is_aggregate(T) && __is_trivially_copyable(T) && __has_trivial_destructor(T);
}
template <class T> constexpr bool is_aggregate(long)
{
    return false;
}
template <class T, bool = __is_class(T)> struct has_members : when<false> {
};
template <class T> struct has_members<T, true> : when<is_aggregate<T>(0)> {
};

/* Pointers are followed only from a parameter itself, since a struct may point to its own type. */
template <bool Follow, class T> constexpr void add(layout &to);

template <bool Follow> struct member {
    layout *to;

    template <class T, when<__is_trivially_constructible(T)> * = (when<true> *)nullptr>
    constexpr operator T() const
    {
        add<Follow, T>(*to);
        return T();
    }
};

template <class... T> struct list {
};
template <class... A, class... B> list<A..., B...> join(list<A...>, list<B...>);

/* N of them, where N is 0 or a power of two. */
template <class T, size_t N> struct repeated {
    typedef typename repeated<T, N / 2>::type half;
    typedef decltype(join(half(), half())) type;
};
template <class T> struct repeated<T, 1> {
    typedef list<T> type;
};
template <class T> struct repeated<T, 0> {
    typedef list<> type;
};

/* The first list if T can be initialized from that, and else the second. */
template <class T, class... Member, class Shorter, class = decltype(T{Member()...})>
list<Member...> choose(int, list<Member...>, Shorter);
template <class T, class Longer, class Shorter> Shorter choose(long, Longer, Shorter);

/* A list with one Member for each member of T, whose number is found bit by bit. */
template <class T, class Member, size_t Step = LONGEST_RUN, class Found = list<>> struct members {
    typedef typename repeated<Member, (Step <= sizeof(T) ? Step : 0)>::type more;
    typedef decltype(choose<T>(0, join(Found(), more()), Found())) longest;
    typedef typename members<T, Member, Step / 2, longest>::type type;
};
template <class T, class Member, class Found> struct members<T, Member, 0, Found> {
    typedef Found type;
};

template <class T, class Member, class... Each>
constexpr void initialize(Member member, list<Each...>)
{
    (void)member;
    (void)T{Each(member)...};
}

template <bool Follow, class T> constexpr void add_parts(layout &to, T *, when<true>)
{
    const size_t start = to.size;
    const gputask_parameter before = to.parameter;

    initialize<T>(member<Follow>{&to}, typename members<T, member<Follow>>::type());
    const size_t used = to.size - start;
    const bool complete = used <= sizeof(T) && sizeof(T) - used < alignof(T);
    to.has_unknown |= !complete;
    /* Padding for a member's own alignment may lie anywhere. */
    if (!complete || sizeof(T) - used >= alignof(void *)) {
        const unsigned short types = to.parameter.whole.types;
        to.parameter = before;
        to.parameter.whole.types = types;
    }
}
template <bool Follow, class T> constexpr void add_parts(layout &to, T *, when<false>)
{
    to.parameter.whole.types |= number<T>::bits;
    to.has_unknown |= number<T>::bits == 0;
}
template <class T> constexpr void add_field(layout &to, when<true>)
{
    const gputask_value added = value<T *>::get();
    unsigned short &count = to.parameter.field_count;
    gputask_field_run *last = count ? &to.parameter.fields[count - 1] : nullptr;

    if (last && added.read_only && last->value.read_only && added.types == last->value.types &&
        last->offset + last->count * sizeof(T *) == to.size)
        last->count++;
    else if (count < GPUTASK_MAX_FIELD_RUNS)
        to.parameter.fields[count++] = {added, (unsigned short)to.size, 1};
}
template <class T> constexpr void add_field(layout &, when<false>)
{
}
template <bool Follow, class T> constexpr void add_parts(layout &to, T **, when<false>)
{
    to.parameter.whole.types |= number<size_t>::bits;
    add_field<T>(to, when<Follow>());
}
#ifdef __CUDA_ARCH__
template <bool Follow> constexpr void add_parts(layout &to, __half2 *, when<false>)
{
    to.parameter.whole.types |= 1 << F16;
}
#endif

template <bool Follow, class T> constexpr void add(layout &to)
{
    const size_t start = to.size = (to.size + alignof(T) - 1) / alignof(T) * alignof(T);

    add_parts<Follow>(to, (T *)nullptr, has_members<T>());
    to.size = start + sizeof(T);
}

template <bool Follow, class T> constexpr gputask_parameter parts_of()
{
    layout found = {};

    add_parts<Follow>(found, (T *)nullptr, has_members<T>());
    if (found.has_unknown)
        found.parameter.whole.types = 0;
    return found.parameter;
}

#else

template <bool Follow, class T> constexpr gputask_parameter parts_of()
{
    return {{number<T>::bits, GPUTASK_VALUE_OTHER, false}, 0, {}};
}

#endif

template <class T> constexpr unsigned short pointee_types()
{
    return parts_of<false, T>().whole.types;
}

template <class T> constexpr gputask_parameter parameter()
{
    return value<T>::get().kind == GPUTASK_VALUE_OTHER ? parts_of<true, T>()
                                                       : gputask_parameter{value<T>::get(), 0, {}};
}

/* A GPU takes an address for a reference. */
template <class T> struct passed {
    typedef T type;
};
template <class T> struct passed<T &> : passed<T *> {
};

/* With one to spare, since an array cannot be empty. */
template <class... T> struct parameters {
    gputask_parameter all[sizeof...(T) + 1];

    static constexpr parameters gputask_get()
    {
        return {{parameter<typename passed<T>::type>()...}};
    }
};

} // namespace describe
} // namespace gputask

template <class... T> gputask::describe::parameters<T...> gputask_parameters_of(void (*)(T...));

#ifdef __CUDA_ARCH__
#define GPUTASK_PROBE(...)
#else
/* What the host compiler finds out about this function's pointers holds for kernel N. */
template <int N, class Pointer, Pointer Kernel> struct gputask_probe;
template <int N, class... T, void (*Kernel)(T...)> struct gputask_probe<N, void (*)(T...), Kernel> {
    __attribute__((used)) static void call(T... arguments)
    {
        Kernel(arguments...);
    }
};
#define GPUTASK_PROBE(n, ...)                                                                      \
    template struct gputask_probe<n, decltype(gputask_without_noexcept(&__VA_ARGS__)),             \
                                  &__VA_ARGS__>;
#endif

#define GPUTASK_DESCRIBE(n, ...)                                                                   \
    typedef decltype(gputask_parameters_of(&__VA_ARGS__)) gputask_list_##n;                        \
    extern "C" {                                                                                   \
    __device__ gputask_list_##n gputask_parameters_##n = gputask_list_##n::gputask_get();          \
    }                                                                                              \
    GPUTASK_PROBE(n, __VA_ARGS__)
