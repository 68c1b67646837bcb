/* A pointer into a checked array. It carries the array's bounds, and checks each access.
 *
 * Arithmetic on an array gives one, and common/maps/pointers.c puts one in the place of the body's
 * own pointers. If the body then does not compile, it is compiled as it was written. */
#pragma once

#include <gputask/check.h>

namespace gputask
{

/* Holds no address. If one could reach a report, ptx.c would take the array for written. */
struct bounds {
    enum { FLAT = 0xfffe }; /* What a report has for the axis, if the bounds span several. */
    long long position;     /* Of the pointer, in bytes from the start. */
    long long size;         /* In the array's elements. */
    int element_size;       /* 0 for memory that is no operand's, which is not checked. */
    checker guard;

    /* With 0 bytes, the pointer may be at the end. */
    void require(size_t bytes) const
    {
        const size_t all = size * element_size;
        const bool is_outside = (size_t)position > all || bytes > all - position;
        if (__builtin_expect(element_size && is_outside, false)) {
            const long long last = position + bytes - (bytes > 0);
            guard.fail((position < 0 ? position - element_size + 1 : last) / element_size);
        }
    }
};

template <class T> struct pointer;

template <class Any> constexpr bool is_pointer = false;
template <class T> constexpr bool is_pointer<pointer<T>> = true;
template <class T> constexpr bool is_pointer<checked<T, 1>> = true;

/* A type without its reference and const. */
template <class Any> Any by_value(Any);
template <class Any> Any &some();
template <class Any> using bare = decltype(by_value(some<Any>()));

template <class... Any> using has_pointer = typename require<(is_pointer<Any> || ...)>::type;

/* The address alone, and the bounds alone. Other values pass unchanged, and have no bounds. */
/* clang-format off */
template <class Any> Any plain(Any other) { return other; }
template <class T> T *plain(pointer<T> from) { return from.address; }
template <class T> T *plain(checked<T, 1> from) { return from.data; }

template <class Any> bounds bounds_of(Any) { return {}; }
template <class T> bounds bounds_of(pointer<T> from) { return from.within; }
/* clang-format on */

template <class T> bounds bounds_of(checked<T, 1> from)
{
    return {0, from.shape.sizes[0], sizeof(T), from.shape.guard};
}

/* Compiles only for a pointer that converts to this one without a cast. */
template <class T> void accept(T *);

template <class T> struct pointer {
    T *address;
    bounds within;

    pointer() = default;

    constexpr pointer(T *unchecked) : address(unchecked), within{}
    {
    }

    template <class U, class = decltype(accept<T>((U *)0))>
    pointer(pointer<U> from) : address(from.address), within(from.within)
    {
    }

    template <class U, class = decltype(accept<T>((U *)0))>
    pointer(checked<U, 1> from) : address(from.data), within(bounds_of(from))
    {
    }

    template <class Any>
    explicit pointer(Any from) : address((T *)plain(from)), within(bounds_of(from))
    {
    }

    /* A store through its address would leave the bounds behind. */
    void operator&() const = delete;

    T *operator->() const
    {
        within.require(sizeof(T));
        return address;
    }

    decltype(auto) operator*() const
    {
        return array<T, 1>{operator->(), {1}}[0];
    }

    template <class Integer, class = offset<Integer>> decltype(auto) operator[](Integer n) const
    {
        return *(pointer(*this) += n);
    }

    /* A longer step could wrap the address around, and back into the array. */
    pointer &operator+=(long long step)
    {
        const long long longest = 1LL << 54;
        step = step > longest ? longest : step < -longest ? -longest : step;
        address += step;
        within.position += step * sizeof(T);
        return *this;
    }

    /* clang-format off */
    pointer &operator-=(long long step) { return *this += -step; }
    pointer &operator++() { return *this += 1; }
    pointer &operator--() { return *this -= 1; }
    pointer operator++(int) { return ++*this - 1; }
    pointer operator--(int) { return --*this + 1; }

    /* Nothing checks the result of these. */
    operator T *() const { return within.require(0), address; }
    template <class U> explicit operator U *() const { return (U *)operator T *(); }
    template <class U, class = offset<U>> explicit operator U() const { return (U)address; }
    /* clang-format on */
};

template <class T> pointer<T> as_pointer(T *unchecked)
{
    return unchecked;
}

template <class P, class Integer, has_pointer<P> = 0, class = offset<Integer>>
auto operator+(P from, Integer step)
{
    return decltype(as_pointer(plain(from)))(from) += step;
}

template <class Integer, class P, class = offset<Integer>, has_pointer<P> = 0>
auto operator+(Integer step, P from)
{
    return from + step;
}

template <class P, class Integer, has_pointer<P> = 0, class = offset<Integer>>
auto operator-(P from, Integer step)
{
    return from + -(long long)step;
}

#define GPUTASK_BETWEEN_POINTERS(op)                                                               \
    template <class A, class B, has_pointer<A, B> = 0>                                             \
    auto operator op(A a, B b)->decltype((void)*plain(b), plain(a) op plain(b))                    \
    {                                                                                              \
        return plain(a) op plain(b);                                                               \
    }
/* clang-format off */
GPUTASK_BETWEEN_POINTERS(-)
GPUTASK_BETWEEN_POINTERS(==) GPUTASK_BETWEEN_POINTERS(<) GPUTASK_BETWEEN_POINTERS(<=)
GPUTASK_BETWEEN_POINTERS(!=) GPUTASK_BETWEEN_POINTERS(>) GPUTASK_BETWEEN_POINTERS(>=)

/* `address_of(m, i, j)` stands for `&m[i][j]`, which may go anywhere in `m`. */
template <class Any> auto address_of(Any &object)
{
    return as_pointer(&object);
}
/* clang-format on */

template <class Any> constexpr int checked_rank = 0;
template <class T, int Rank> constexpr int checked_rank<checked<T, Rank>> = Rank;

template <class Any, class Integer, class... Rest>
auto address_of(Any &&whole, Integer first, Rest... rest)
{
    if constexpr (sizeof...(Rest) == 0 && is_pointer<bare<Any>>) {
        return whole + first;
    } else if constexpr (checked_rank<bare<Any>> > 1) {
        auto result = address_of(whole[first], rest...);
        bounds &within = result.within;
        within.require(0);
        within.position += first * within.size * within.element_size;
        within.size *= whole.shape.sizes[0];
        within.guard.axis = bounds::FLAT;
        return result;
    } else {
        return address_of(whole[first], rest...);
    }
}

/* The plain form of an argument, of which the function touches so many bytes, or one element. */
template <class Any> auto touched(Any argument, size_t bytes)
{
    bounds_of(argument).require(bytes);
    return plain(argument);
}

template <class Any> auto touched(Any argument)
{
    if constexpr (is_pointer<Any>)
        return touched(argument, sizeof *plain(argument));
    else
        return argument;
}

template <class To, class From, has_pointer<To, From> = 0> To memcpy(To to, From from, size_t bytes)
{
    return ::memcpy(touched(to, bytes), touched(from, bytes), bytes), to;
}

template <class To, has_pointer<To> = 0> To memset(To to, int value, size_t bytes)
{
    return ::memset(touched(to, bytes), value, bytes), to;
}

/* The other functions that take pointers. A call finds these by the types of its arguments. */
#define GPUTASK_TOUCHES(name)                                                                      \
    template <class... Any, has_pointer<Any...> = 0> auto name(Any... arguments)                   \
    {                                                                                              \
        return ::name(touched(arguments)...);                                                      \
    }
#define GPUTASK_TOUCHES_REAL(name) GPUTASK_TOUCHES(name) GPUTASK_TOUCHES(name##f)
#define GPUTASK_TOUCHES_ATOMIC(name)                                                               \
    GPUTASK_TOUCHES(atomic##name)                                                                  \
    GPUTASK_TOUCHES(atomic##name##_block) GPUTASK_TOUCHES(atomic##name##_system)
/* clang-format off */
GPUTASK_TOUCHES_ATOMIC(Add) GPUTASK_TOUCHES_ATOMIC(Sub) GPUTASK_TOUCHES_ATOMIC(Exch)
GPUTASK_TOUCHES_ATOMIC(Min) GPUTASK_TOUCHES_ATOMIC(Max) GPUTASK_TOUCHES_ATOMIC(CAS)
GPUTASK_TOUCHES_ATOMIC(And) GPUTASK_TOUCHES_ATOMIC(Or) GPUTASK_TOUCHES_ATOMIC(Xor)
GPUTASK_TOUCHES_ATOMIC(Inc) GPUTASK_TOUCHES_ATOMIC(Dec)
GPUTASK_TOUCHES(__ldg) GPUTASK_TOUCHES(__ldca) GPUTASK_TOUCHES(__ldcg) GPUTASK_TOUCHES(__ldcs)
GPUTASK_TOUCHES(__ldcv) GPUTASK_TOUCHES(__ldlu)
GPUTASK_TOUCHES(__stcg) GPUTASK_TOUCHES(__stcs) GPUTASK_TOUCHES(__stwb) GPUTASK_TOUCHES(__stwt)
GPUTASK_TOUCHES_REAL(frexp) GPUTASK_TOUCHES_REAL(modf) GPUTASK_TOUCHES_REAL(remquo)
GPUTASK_TOUCHES_REAL(sincos) GPUTASK_TOUCHES_REAL(sincospi) GPUTASK_TOUCHES(__sincosf)

template <class... Any, has_pointer<Any...> = 0> int gputask_printf(Any... arguments)
{
    return ::gputask_printf(plain(arguments)...);
}
/* clang-format on */

/* `plain_size<decltype(p)>` stands for `sizeof p`. */
template <class Any>
constexpr size_t plain_size = is_pointer<bare<Any>> ? sizeof(void *) : sizeof(Any);

/* These two casts take no class, so they become functions. */
#define GPUTASK_CAST(cast)                                                                         \
    template <class To, class From> To pointer_##cast(From &&from)                                 \
    {                                                                                              \
        if constexpr (is_pointer<To> || is_pointer<bare<From>>)                                    \
            return (To)from;                                                                       \
        else                                                                                       \
            return cast<To>(from);                                                                 \
    }
GPUTASK_CAST(const_cast)
GPUTASK_CAST(reinterpret_cast)
#define const_cast gputask::pointer_const_cast
#define reinterpret_cast gputask::pointer_reinterpret_cast

} // namespace gputask

namespace std
{
using gputask::memcpy;
using gputask::memset;
} // namespace std
