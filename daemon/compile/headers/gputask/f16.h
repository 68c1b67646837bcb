/* The f16 elements of a map. NVRTC has no such arithmetic type, and __half makes `x * 2.0` and
 * `c ? x : 0` ambiguous. So an element that is only read is a float, and one that can be written
 * converts one way with each other type: to a float, or from an integer. */
#pragma once

#include <gputask/map.h>

namespace gputask
{

template <class T> constexpr bool is_floating = false;
template <> constexpr bool is_floating<float> = true;
template <> constexpr bool is_floating<double> = true;

struct f16;
GPUTASK_NUMBER(f16, float, float)

template <class T> constexpr bool is_f16 = false;
template <> constexpr bool is_f16<f16> = true;

struct f16 {
    unsigned short encoded;

    f16() = default;

    template <class T, class = value<T>, typename require<!is_floating<T>>::type = 0>
    f16(T number) : encoded(f16_encode((float)number))
    {
    }

    template <class T, typename require<is_floating<T>>::type = 0>
    explicit f16(T number) : encoded(f16_encode(number))
    {
    }

    template <class T, typename require<is_floating<T>>::type = 0> operator T() const
    {
        return f16_decode(encoded);
    }

    template <class T, class = value<T>, typename require<!is_floating<T>>::type = 0>
    explicit operator T() const
    {
        return (T)f16_decode(encoded);
    }

    template <class T, class = value<T>> f16 &operator=(T number)
    {
        return *this = f16(number);
    }
};

#define GPUTASK_F16_BINARY(op)                                                                     \
    template <class A, class B, typename require<is_f16<A> || is_f16<B>>::type = 0>                \
    auto operator op(A a, B b)->decltype(value<A>() op value<B>())                                 \
    {                                                                                              \
        return (value<A>)a op(value<B>) b;                                                         \
    }
#define GPUTASK_F16_ARITHMETIC(op)                                                                 \
    GPUTASK_F16_BINARY(op)                                                                         \
    template <class A, class B, typename require<is_f16<A> || is_f16<B>>::type = 0>                \
    A &operator op##=(A &a, B b)                                                                   \
    {                                                                                              \
        return a = (A)(a op b);                                                                    \
    }
/* clang-format off */
GPUTASK_F16_ARITHMETIC(+) GPUTASK_F16_ARITHMETIC(-)
GPUTASK_F16_ARITHMETIC(*) GPUTASK_F16_ARITHMETIC(/)
GPUTASK_F16_BINARY(==) GPUTASK_F16_BINARY(<) GPUTASK_F16_BINARY(<=)
GPUTASK_F16_BINARY(!=) GPUTASK_F16_BINARY(>) GPUTASK_F16_BINARY(>=)

#define GPUTASK_F16_STEP(op, change)                                                               \
    inline f16 &operator op(f16 &a) { return a += change; }                                        \
    inline f16 operator op(f16 &a, int) { const f16 old = a; a += change; return old; }
GPUTASK_F16_STEP(++, 1)
GPUTASK_F16_STEP(--, -1)

inline float operator+(f16 a) { return a; }
inline float operator-(f16 a) { return -(float)a; }
/* clang-format on */

template <> struct array<const f16, 1> {
    const f16 *data;
    long long shape[1];

    float operator[](long long index) const
    {
        return data[index];
    }
};

} // namespace gputask

inline float __half2float(float number)
{
    return number;
}

inline gputask::f16 __float2half(float number)
{
    return gputask::f16(number);
}
