/* What is found out about kernels' parameters, by either compiler and from mangled names. */
#include "tests/compile/rig.h"

#include <stdlib.h>

#include "common/types.h"
#include "common/util.h"
#include "daemon/compile/inspect.h"

/* Such as "f32+u64", "f64*", and "f64*r" if that is read-only. */
static void put_value(const struct gputask_value *value, FILE *out)
{
    const char *separator = "";

    for (unsigned type = 0; value->types >> type; type++) {
        if (value->types >> type & 1) {
            fprintf(out, "%s%s", separator, type_name(type));
            separator = "+";
        }
    }
    if (!value->types)
        fputs("?", out);
    if (value->kind == GPUTASK_VALUE_POINTER)
        fputs(value->read_only ? "*r" : "*", out);
}

static void expect_parameters(const struct gputask_parameter *parameters, size_t count,
                              const char *expected)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    for (const struct gputask_parameter *at = parameters; at < parameters + count; at++) {
        fputs(at > parameters ? " " : "", out);
        fputs(at->whole.kind == GPUTASK_VALUE_OTHER ? "{" : "", out);
        put_value(&at->whole, out);
        for (size_t i = 0; i < at->field_count; i++) {
            fprintf(out, " %u:", at->fields[i].offset);
            put_value(&at->fields[i].value, out);
            if (at->fields[i].count > 1)
                fprintf(out, "x%u", at->fields[i].count);
        }
        fputs(at->whole.kind == GPUTASK_VALUE_OTHER ? "}" : "", out);
    }
    fclose(out);
    /* The prologue may have added one. */
    if (size == strlen(expected) + strlen(" {?}") && strcmp(text + strlen(expected), " {?}") == 0)
        text[strlen(expected)] = '\0';
    ck_assert_str_eq(text, expected);
    free(text);
}

static void expect_signature(const char *source, const char *name, const char *expected)
{
    struct answer answer = rig_compile(source, name);

    expect_found(answer);
    expect_parameters(answer.code->parameters, answer.code->parameter_count, expected);
}

START_TEST(declared_types_are_found)
{
    static const char source[] =
        "#include <cuda_fp16.h>\n"
        "struct node { node *next; float at[3]; };\n"
        "struct view { int n; const float *x; struct { double *y; short k; } in; };\n"
        "struct hidden; enum small : short { A }; union either { int a; float b; };\n"
        "class own { float x; public: own() {} }; struct tied { int &to; };\n"
        "struct large { float all[100]; }; struct given { double a = 1, b = 2; };\n"
        "extern \"C\" __global__ void numbers(bool, char, unsigned short, small, size_t, __half,\n"
        "                                     const double) {}\n"
        "extern \"C\" __global__ void pointers(float4 *, node *, void *, const int (*)[4],\n"
        "    float **, volatile unsigned *__restrict__, given *, __half *) {}\n"
        "__global__ void opaque(hidden *, either *, own *, tied *, large *, dim3, float2) {}\n"
        "namespace n { __global__ void by_value(view v) { *v.in.y = *v.x; } }\n"
        "template <class T> __global__ void step(T *y, T x, view *) { *y = x; }\n";

    expect_signature(source, "numbers", "bool i8 u16 i16 u64 f16 f64");
    expect_signature(source, "pointers", "f32*r u64+f32*r ?*r i32*r u64*r u32*r f64*r f16*r");
    expect_signature(source, "opaque", "?*r ?*r ?*r ?*r f32*r {?} {f32}");
    expect_signature(source, "n::by_value", "{i16+i32+u64 8:f32*r 16:f64*}");
    expect_signature(source, "step<double>", "f64* f64 i16+i32+u64*r");
}
END_TEST

START_TEST(stores_are_found_whatever_is_declared)
{
    static const char source[] =
        "__device__ __noinline__ void put(float *to) { *to = 1; }\n"
        "__device__ __noinline__ float peek(const float *from) { return *from; }\n"
        "__device__ __noinline__ float *next(float *p) { return p + threadIdx.x; }\n"
        "extern \"C\" {\n"
        "__global__ void gather(float *y, float *x, int *at, int n)\n"
        "{ for (int i = threadIdx.x; i < n; i += blockDim.x) y[at[i]] += x[i]; }\n"
        "__global__ void cast(const float *a, const float *b, const float *c)\n"
        "{ ((float *)a)[threadIdx.x] = ((float4 *)c)->y; *(float *)(size_t)b = 2; }\n"
        "__global__ void either(int *a, int *b, const int *c) { *(*c ? a : b) = 1; }\n"
        "__global__ void atomic(int *a, const int *b) { atomicAdd(a, *b); }\n"
        "__global__ void call(float *a, float *b, float *c) { put(a + 1); *next(b) = peek(c); }\n"
        "__global__ void kept(float **where, float *a) { *where = a; }\n"
        "}";

    expect_signature(source, "gather", "f32* f32*r i32*r i32");
    expect_signature(source, "cast", "f32* f32* f32*r");
    expect_signature(source, "either", "i32* i32* i32*r");
    expect_signature(source, "atomic", "i32* i32*r");
    expect_signature(source, "call", "f32* f32* f32*r");
    expect_signature(source, "kept", "u64* f32*");
    expect_signature("struct many { const float *from[200]; };\n"
                     "__global__ void sum(float *y, many x, int n)\n"
                     "{ for (int i = 0; i < n; i++) *y += *x.from[i]; }",
                     "sum", "f32* {u64 0:f32*rx200} i32");
}
END_TEST

START_TEST(a_cast_counts_for_a_field_too)
{
    char source[256];

    snprintf(source, sizeof source,
             "struct one { const int *to; }; __global__ void k(one s) { *%s(s.to) = 1; }",
             _i ? "(int *)" : "const_cast<int *>");
    expect_signature(source, "k", "{u64 0:i32*}");
}
END_TEST

/* NVRTC cannot be asked about the first by its symbol. */
START_TEST(a_kernel_without_types_spoils_no_other)
{
    static const char source[] = "namespace n { extern \"C\" __global__ void inner(int) {} }\n"
                                 "extern \"C\" __global__ void outer(float) {}";

    expect_signature(source, "outer", "f32");
}
END_TEST

static const struct {
    const char *symbol, *parameters;
    bool complete;
} symbols[] = {
    {"_Z4axpyPdPKddi", "f64* f64*r f64 i32", true},
    {"_ZN1n4stepIfLi256EEEvPT_PKS1_S1_m", "f32* f32*r f32 u64", true},
    {"_Z1kP6float4PVKjPvPPf6__half5uint2PA4_Kc", "f32* u32*r ?* u64* f16 {u32} i8*r", true},
    {"_Z1k4pairIifEPKS0_PFviiEb", "{?} ?*r {?} bool", false},
    {"_Z1kv", "", true},
    {"plain", "", false},
    {"_Z9broken", "", false},
};

START_TEST(mangled_names_are_read)
{
    signature found = {0};

    ck_assert(signature_of_symbol(&found, symbols[_i].symbol) == symbols[_i].complete);
    expect_parameters(found.items, found.count, symbols[_i].parameters);
    free(found.items);
}
END_TEST

START_TEST(ptx_is_read_however_it_is_laid_out)
{
    static const char ptx[] =
        ".entry k2(.param .u64 a) { st.u32 [a], 1; }\n"
        ".visible .entry k(.param .u64 .ptr .global .align 4 a, .param .u64 b, /* c, */\n"
        "  .param .align 8 .b8 c[16], .param .u64 d) .maxntid 64, 1, 1\n"
        "{ .reg .b64 x, y, z<3>;\n .loc 1 2 3\n"
        "  ld.param.u64 x, [a]; ld.param::entry.u64 y, [b]; ld.param.v2.u64 {z0, z1}, [c];\n"
        "again: @!p st.global.u32 [z2+4], 1; // st.u32 [x], 1;\n"
        "  { add.u64 z2, y, 8; } cp.async.ca.shared.global [s], [x], 4;\n"
        "  ld.u32 r, [z0]; mov.u64 w, d; cvta.param.u64 v, w; }\n";
    static const bool read_only[] = {true, false, true, false};
    signature found = {0};

    ptx_find_stores(ptx, "k", &found);
    ck_assert_uint_eq(found.count, COUNT_OF(read_only));
    for (size_t i = 0; i < found.count; i++)
        ck_assert_msg(found.items[i].whole.read_only == read_only[i], "parameter %zu", i);
    ck_assert(!ptx_has_variable(ptx));
    ck_assert(!ptx_has_variable(".global .align 1 .b8 $str[2] = {65};"));
    ck_assert(ptx_has_variable(".version 8.0\n.visible .global .align 4 .u32 count;"));
    free(found.items);
}
END_TEST

void add_signature_tests(Suite *suite, void (*setup)(void))
{
    TCase *tests = add_case(suite, "signatures", setup);

    tcase_add_test(tests, declared_types_are_found);
    tcase_add_test(tests, stores_are_found_whatever_is_declared);
    tcase_add_loop_test(tests, a_cast_counts_for_a_field_too, 0, 2);
    tcase_add_test(tests, a_kernel_without_types_spoils_no_other);
    tcase_add_loop_test(tests, mangled_names_are_read, 0, COUNT_OF(symbols));
    tcase_add_test(tests, ptx_is_read_however_it_is_laid_out);
}
