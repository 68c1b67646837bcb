"""A map with a bad subscript fails, and other work goes on."""

import re

import gputask
import numpy as np
import pytest


def apply(gpu, body):
    y = gpu.zeros(8)
    a, m = gpu.array([5.0]), gpu.array(np.arange(8.0).reshape(2, 4))
    gpu.map(body, y=y.write, a=a.read, m=m.read, n=2)
    return y


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y[i] = a[i];", "of 'a' is out of range: its type and shape are f64[1]"),
        ("y[i] = m[0][2 * n];", "4 of 'm' is out of range in dimension 1"),
        ("y[i] = *(a + n - 2 + 1);", "1 of 'a' is out of range"),
        ("y[i] = (float)*(m[n - 1] + n * 2);", "4 of 'm' is out of range in dimension 1"),
        ("if (i == 0) *(y + n * 4) = 1;", "8 of 'y' is out of range"),
        ("atomicAdd(y + i - 1, 1.0);", "-1 of 'y' is out of range"),
        ("y[i] = (a + 1)[0];", "1 of 'a' is out of range"),
        ("y[i] = *(1 + a);", "1 of 'a' is out of range"),
        ("#define AT(p) *(p + 1)\ny[i] = AT(a);", "1 of 'a' is out of range"),
        ("const double *p = a; y[i] = p[9];", "9 of 'a' is out of range"),
        ("const double *p = y, *q = a; y[i] = *p + q[1LL << 61];", "of 'a' is out of range"),
        ("auto p = &a[0]; y[i] = p[-1];", "-1 of 'a' is out of range"),
        ("const auto *p = a + 0; while (*p) p += 3;", "3 of 'a' is out of range"),
        ("const double *row = m[0]; y[i] = row[4];", "4 of 'm' is out of range in dimension 1"),
        ("y[i] = (&m[1][0])[4];", "8 of 'm' is out of range among all its elements"),
        ("auto p = &m[0][5];", "5 of 'm' is out of range in dimension 1"),
        ("y[i] = [](const double *p) { return p[1]; }(a);", "1 of 'a' is out of range"),
        ("y[i] = ((const double2 *)a)->x;", "1 of 'a' is out of range"),
        ("y[i] = reinterpret_cast<const float *>(a + 0)[-1];", "-1 of 'a' is out of range"),
        ("memcpy(&y[0], a, 16);", "1 of 'a' is out of range"),
        ("std::memcpy(&y[0], a, 16);", "1 of 'a' is out of range"),
        ("atomicAdd(&y[0] + 9, 1.0);", "9 of 'y' is out of range"),
        ("double2 *p; p = (double2 *)y; p[4].x = 1;", "9 of 'y' is out of range"),
        ('const double *p = a; y[i] = p[1]; if (!n) printf("ERROR");', "1 of 'a' is out of range"),
        ("memset(y + 1, 0, 1 - n);", "of 'y' is out of range"),
        ("memset(y + 1, 0, 64);", "8 of 'y' is out of range"),
        ("double c; sincos(1.0, y + 8, &c);", "8 of 'y' is out of range"),
        ("struct S { int n; }; const double *p = a; y[i] = p[sizeof(S)];", "4 of 'a' is out of"),
        ("const void *p = a + 2;", "2 of 'a' is out of range"),
        ("y[i] = m.shape[2];", "2 of 'm' is out of range for its .shape"),
        ("y[i] = a.shape[n - 3];", "-1 of 'a' is out of range for its .shape"),
        ("y[i] = m[0].shape[1];", "1 of 'm' is out of range for its .shape"),
    ],
)
def test_a_bad_subscript_fails_its_task_and_those_that_depend_on_it(gpu, body, message):
    y, later, other = apply(gpu, body), gpu.zeros(8), gpu.zeros(8)
    later.copy_from(y)
    other.fill(1)
    for spoiled in y, later:
        with pytest.raises(gputask.FailedError, match=re.escape(message)):
            spoiled.numpy()
    assert other.numpy().sum() == 8


def test_a_checked_array_has_its_shape(gpu):
    body = "for (int d = 0; d < n; d++) y[i] += m.shape[d]; y[i] *= max(m[1].shape[0], 1);"
    assert apply(gpu, body).numpy().tolist() == [24] * 8


def test_sums_of_pointers_keep_their_meaning(gpu):
    body = """
        const double *end = m[1] + 4;
        *(y + i) = 2 * (m[1] + 1 - end) + *(m[0] + (int)*(m[0] + n) + 1) * *(a + n - n);
        for (const double *p = a; p < a + 1; p++)
            atomicAdd(y + i + 2 - n, *p / *(m[0] + 1));"""
    assert apply(gpu, body).numpy().tolist() == [2 * -3 + 3 * 5 + 5] * 8


@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("const double *rows[] = {m[0], m[1], a}; y[i] = sizeof rows / sizeof(double *);", 3),
        ("typedef const double *P; P rows[] = {a, a}; y[i] = sizeof rows / sizeof(double *);", 2),
        ("const double *p[2] = {a, m[1]}, *q[2]; memcpy(q, p, 16); y[i] = *q[1];", 4),
        ("size_t s[2] = {0, (size_t)(m[1] + 1)}; y[i] = *((const double **)s)[1];", 5),
        ("struct V { const double *p; long n; } v = {a + 0, 1}; y[i] = sizeof v + *v.p;", 21),
        ("const double *p = a, **q = &p; const double *const *r = q; y[i] = **r;", 5),
        ("const double *p = a; const double **q = &p; y[i] = **q;", 5),
        ("double t[2] = {1, 2}; auto *p = &t[0], *e = t + 2; y[i] = e - p + *a;", 7),
        ("double t[2] = {1, 2}; double *p = n ? t + 1 : &y[0]; y[i] = *p;", 2),
        ("#define ONLY __restrict__\nconst double *ONLY p = a; y[i] = *p;", 5),
        ("auto p = (const double2 *)&m[0][0]; y[i] = &((const double2 *)&m[0][0])[4] - p;", 4),
        ("const double *p = m[0]; const double *const &r = p; p++; y[i] = *r;", 1),
        ("auto p = m[0] + 1; const double *const &r = p; p++; y[i] = *r;", 2),
        ("const double *p[] = {m[0]}; const double *const &r = p[0]; p[0]++; y[i] = *r;", 1),
        ("auto p = m[0] + 1; [](const double *&q) { q++; }(p); y[i] = *p;", 2),
        ("const double *p = a, *q = m[1]; memcpy(&p, &q, sizeof(double *)); y[i] = p[3];", 7),
        ("const double *p = m[0]; *(size_t *)&p += 24; y[i] = p[-2];", 1),
        ("const double *p = a; auto q = a + 0; y[i] = sizeof p + sizeof(q) + sizeof(int2);", 24),
        ("double double2 = 3; y[i] = (double2 * n) + *a;", 11),
        ('const char *s = R"(" int *p = 0; ")"; y[i] = s[2] + *(a + 0);', ord("i") + 5),
    ],
)
def test_checks_do_not_change_what_pointers_do(gpu, body, result):
    assert apply(gpu, body).numpy().tolist() == [result] * 8


def test_the_address_of_an_element_reaches_the_whole_array(gpu):
    t, y = gpu.array(np.arange(24).reshape(2, 3, 4)), gpu.zeros(24, int)
    gpu.map("auto p = &t[1][2][1]; y[i] = p[i - 21];", y=y.write, t=t.read)
    assert y.numpy().tolist() == list(range(24))
    for step, element in (3, 24), (-22, -1):
        y.fill(0)
        gpu.map("y[i] = (&t[1][2][1])[step];", y=y.write, t=t.read, step=step)
        with pytest.raises(gputask.FailedError, match=f"subscript {element} of 't'"):
            y.numpy()


def test_a_variable_may_hide_an_array(gpu):
    body = "auto f = [](double a) { return a * (a + 1); }; y[i] = f(*(a + 0));"
    assert apply(gpu, body).numpy().tolist() == [30] * 8


def test_an_unchecked_map_may_pass_the_end_of_a_row(gpu):
    y = apply(gpu, "#pragma gputask unchecked\ny[i] = m[0][i];")
    assert y.numpy().tolist() == list(range(8))


@pytest.mark.parametrize(
    ("body", "quoted"),
    [
        ("y[i] = m[0,1];", "m[0,1]"),
        ("y[i] = *m[i, 1];", "m[i, 1]"),
        ("y[0, i] = 1;", "y[0, i]"),
        ("y[i] = m[0][min(i, 1), 2];", "[min(i, 1), 2]"),
        ("y[i] = a[i < 1 ? i : 0, i > (n) ? 0 : 0];", "a[i < 1 ? i : 0, i > (n) ? 0 : 0]"),
        ("double t[2][2] = {}; y[i] = *t[0, 1];", "t[0, 1]"),
        ("#pragma gputask unchecked\ny[i] = a[i, 0];", "a[i, 0]"),
    ],
)
def test_a_comma_in_a_subscript_is_refused(gpu, body, quoted):
    with pytest.raises(gputask.CompileError, match=r"test_subscripts.py:\d+: map: ") as caught:
        apply(gpu, body).numpy()
    assert f"'{quoted}' has a comma in a subscript: write u[i][j]" in str(caught.value)


def test_other_commas_between_brackets_are_allowed(gpu):
    body = """
        struct pair { int p, q; };
        auto [p, q] = pair{0, 1};
        const int j = 1, k = 0;
        auto f = [&] { return [j, k]() { return j + k; }; };
        y[i] = m[min(q, 1)][f()()] + a[((void)q, p)] /* a[0, 0] */
            + a[sizeof(gputask::array<int, 1>) * k] + a[gputask::array<int, 1>{}.shape[0]];"""
    assert apply(gpu, body).numpy().tolist() == [20] * 8


def test_an_index_that_a_map_lacks_is_explained(gpu):
    x, r, go = gpu.zeros(4), gpu.zeros(()), gpu.array(True)
    with pytest.raises(gputask.CompileError, match="no index 'i'.* scalar 'go'.* a second map"):
        gpu.map("r+=x[i]; go=r>2;", x=x.read, r=r.reduce("sum"), go=go.write)
        go.item()
    with pytest.raises(gputask.CompileError, match="no index 'j'.* 1 dimension.*`over`"):
        apply(gpu, "y[i] = m[i][j];").numpy()


def test_a_map_that_writes_two_shapes_is_told_to_give_its_range(gpu):
    x, it = gpu.zeros((3, 3)), gpu.array(0)
    with pytest.raises(gputask.InvalidError, match=r"writes 'x', .* and 'it', .* with `over`"):
        gpu.map("x[i][j] = it;", x=x.write, it=it.rw)
