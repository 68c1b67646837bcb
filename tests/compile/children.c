/* A compiling child serves many requests. Nothing of one may show in the next. */
#include "tests/compile/rig.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/util.h"
#include "daemon/compile/child.h"

#define KERNEL(value) "__global__ void one(int *out) { *out = " value "; }\n"
#define MAP(body)                                                                                  \
    "#include <gputask/map.h>\nextern \"C\" __global__ void one(float *x) { " body " }\n"
#define ROUNDED MAP("x[0] = x[1] * x[2] + sqrtf(x[3]) / x[4]; x[5] = sin((double)x[6]);")

/* So that every source is compiled. */
static void disable_cache(void)
{
    setenv("XDG_CACHE_HOME", "/dev/null", 1);
}

/* Of the one path that matches. To free(). */
static char *only_match(const char *pattern)
{
    glob_t found = {0};

    glob(pattern, 0, NULL, &found);
    ck_assert_uint_eq(found.gl_pathc, 1);
    char *path = strdup(found.gl_pathv[0]);
    globfree(&found);
    return path;
}

START_TEST(one_child_serves_sources_that_see_nothing_of_each_other)
{
    const struct program_header headers[] = {{"own.h", TEXT("#define VALUE 1\n")},
                                             {"../gputask-include/math.h", TEXT("#error\n")}};

    disable_cache();
    expect_found(rig_compile(KERNEL("0"), "one"));
    char *first = only_match("gputask-compile-*");
    for (size_t count = 1; count <= COUNT_OF(headers); count++) {
        const char *text = "#include \"own.h\"\n" KERNEL("VALUE");
        expect_found(rig_find_in(
            (struct program_source){"a.cu", TEXT(text), .header_count = count, .headers = headers},
            "one"));
        expect_failure(rig_compile(text, "one"), GPUTASK_COMPILE, "own.h");
    }
    expect_found(rig_compile("#include <math.h>\n" KERNEL("2"), "one"));
    char *last = only_match("gputask-compile-*");
    ck_assert_str_eq(last, first);
    free(first);
    free(last);
}
END_TEST

/* Of the process whose working directory is this one. */
static pid_t await_process_in(const char *directory)
{
    for (;; usleep(5000)) {
        glob_t found = {0};
        pid_t pid = 0;
        glob("/proc/[0-9]*/cwd", 0, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++) {
            char target[PATH_MAX] = "";
            if (readlink(found.gl_pathv[i], target, sizeof target - 1) > 0 &&
                strcmp(basename(target), directory) == 0)
                pid = (pid_t)strtol(found.gl_pathv[i] + strlen("/proc/"), NULL, 10);
        }
        globfree(&found);
        if (pid)
            return pid;
    }
}

START_TEST(an_idle_compiler_may_be_killed_or_lose_its_files)
{
    disable_cache();
    expect_found(rig_compile(KERNEL("0"), "one"));
    char *directory = only_match("gputask-compile-*");
    ck_assert_int_eq(kill(await_process_in(directory), SIGKILL), 0);
    while (access(directory, F_OK) == 0)
        usleep(5000);
    free(directory);

    expect_found(rig_compile(KERNEL("1"), "one"));
    directory = only_match("gputask-compile-*");
    while (access(directory, F_OK) == 0)
        remove_tree(directory);
    free(directory);
    expect_found(rig_compile(KERNEL("2"), "one"));
}
END_TEST

static struct answer compile_map(const char *text, const char *option)
{
    return rig_find_in((struct program_source){"map.cu", TEXT(text), .option_count = option != NULL,
                                               .options = &option, .generated = true},
                       "one");
}

static void expect_image(const char *text, const char *option, struct digest wanted)
{
    ck_assert(expect_found(compile_map(text, option))->guarded);
    ck_assert_mem_eq(rig_last_image().bytes, wanted.bytes, sizeof wanted.bytes);
}

/* Lets the compile that waits for the next map go on without one. */
static void open_the_gate(void)
{
    for (int fd = -1; fd < 0; usleep(5000)) {
        glob_t gates = {0};
        if (glob("gputask-compile-*/gputask-include/gputask-gate", 0, NULL, &gates) == 0)
            fd = open(gates.gl_pathv[0], O_WRONLY | O_NONBLOCK | O_CLOEXEC);
        if (fd >= 0)
            close(fd);
        globfree(&gates);
    }
}

/* The comments only make each a source that is not loaded yet. */
START_TEST(a_maps_code_does_not_depend_on_what_came_before)
{
    disable_cache();
    expect_found(compile_map(ROUNDED, "--fmad=false"));
    const struct digest separate = rig_last_image();
    rig_restart();
    expect_found(compile_map(ROUNDED, NULL));
    const struct digest contracted = rig_last_image();
    ck_assert_mem_ne(separate.bytes, contracted.bytes, sizeof separate.bytes);

    expect_image(ROUNDED "// 1", NULL, contracted);
    expect_image(ROUNDED "// 2", "--fmad=false", separate);
    expect_image(ROUNDED "// 3", "--fmad=false", separate);
    expect_found(compile_map(ROUNDED, "--use_fast_math"));
    expect_image(ROUNDED "// 4", NULL, contracted);
    expect_failure(compile_map("#include <gputask/map.h>\n#define sqrtf(x) x\nwrong", NULL),
                   GPUTASK_COMPILE, "map.cu:3");
    expect_image(ROUNDED "// 5", NULL, contracted);
    /* Under a sanitizer, that child may by now have grown too large and left. */
    rig_restart();
    expect_image(ROUNDED "// 6", NULL, contracted);
    open_the_gate();
    expect_image(ROUNDED "// 7", NULL, contracted);
    expect_image(ROUNDED "// ../ gets a workspace of its own", NULL, contracted);
}
END_TEST

START_TEST(a_child_that_is_started_early_waits_for_a_map)
{
    disable_cache();
    programs_warm(rig.programs);
    open_the_gate();
    expect_found(compile_map(ROUNDED, NULL));
    free(only_match("gputask-compile-*"));
}
END_TEST

START_TEST(a_map_may_use_all_of_cuda)
{
    disable_cache();
    expect_found(compile_map(MAP("x[0] = tex1Dfetch<float>(cudaTextureObject_t(x[1]), 0);"), NULL));
}
END_TEST

static struct program *optional_program(const char *text)
{
    return program_create(rig.programs,
                          &(struct program_source){"test.cu", TEXT(text), .optional = true});
}

/* Until nothing more happens by itself. */
static void settle(void)
{
    programs_start(rig.programs);
    uv_run(&rig.loop, UV_RUN_DEFAULT);
}

START_TEST(an_optional_program_loads_only_when_it_is_quiet_or_needed)
{
    const char *const texts[] = {KERNEL("0"), KERNEL("1"), KERNEL("2")};
    struct answer answers[COUNT_OF(texts)];

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct program *program = optional_program(texts[i]);
        rig_ask(program, "one", &answers[i]);
        program_release(program);
        settle();
        ck_assert(!programs_sweep(rig.programs, true, false));
        settle();
        ck_assert(!answers[i].given && rig.loads == i);
        if (i == 0)
            ck_assert(!programs_sweep(rig.programs, true, true));
        else if (i == 1)
            expect_found(rig_compile(texts[i], "one"));
        else
            rig_restart();
        settle();
    }
    expect_found(answers[0]);
    expect_found(answers[1]);
    expect_failure(answers[2], GPUTASK_CANCELLED, "has gone");
    ck_assert_uint_eq(rig.loads, 2);
}
END_TEST

START_TEST(optional_programs_leave_a_compiler_free)
{
    struct answer stuck[10];

    for (size_t i = 0; i < COUNT_OF(stuck); i++) {
        struct program *program = optional_program(rig_stuck_source((char[]){'a' + i, '\0'}));
        rig_ask(program, "one", &stuck[i]);
        program_release(program);
    }
    programs_start(rig.programs);
    expect_found(rig_compile(KERNEL("0"), "one"));
    rig_restart();
    expect_failure(stuck[0], GPUTASK_CANCELLED, "has gone");
}
END_TEST

void add_child_tests(Suite *suite, void (*setup)(void))
{
    TCase *tests = add_case(suite, "children", setup);

    tcase_add_test(tests, one_child_serves_sources_that_see_nothing_of_each_other);
    tcase_add_test(tests, an_idle_compiler_may_be_killed_or_lose_its_files);
    tcase_add_test(tests, an_optional_program_loads_only_when_it_is_quiet_or_needed);
    tcase_add_test(tests, optional_programs_leave_a_compiler_free);
    if (setup == rig_setup_stand_in) {
        tcase_add_test(tests, a_maps_code_does_not_depend_on_what_came_before);
        tcase_add_test(tests, a_child_that_is_started_early_waits_for_a_map);
        tcase_add_test(tests, a_map_may_use_all_of_cuda);
    }
}
