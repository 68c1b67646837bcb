/* program.h on a device, without a daemon. Each test has a directory of its own, which is its
 * working directory. */
#ifndef COMPILE_RIG_H
#define COMPILE_RIG_H

#include <check.h>

#include "daemon/compile/program.h"
#include "daemon/compile/record.h"

struct answer {
    bool given;
    const struct code *code; /* It stays in use until the programs end. */
    const struct device_function *function;
    struct error error;
};

struct rig {
    uv_loop_t loop;
    struct device *device;
    struct programs *programs;
    struct requester requester;
    _Atomic unsigned loads; /* Of modules. */
};

extern struct rig rig;

bool rig_on_gpu(void);
/* On the device that GPUTASK_TEST_DEVICE names. */
void rig_setup(void);
/* On a stand-in for an H100, which takes any image and runs nothing. */
void rig_setup_stand_in(void);
/* The digest of what that stand-in has loaded last. */
struct digest rig_last_image(void);
/* Whether that image has a symbol of these two parts. */
bool rig_is_marked(const char *prefix, const char *symbol);
/* Compiles for the host and can load nothing. It is for tests that fork: a device's threads could
 * leave the child a lock of AddressSanitizer's allocator, held for good. */
void rig_setup_threadless(void);
void rig_teardown(void);
/* As a new worker: nothing is loaded. */
void rig_restart(void);

/* Zeroed, and at the same address on the device. It lasts until the end of the test. */
void *rig_memory(size_t size);
/* False if the device fails. */
bool rig_try(const struct device_function *function, gputask_geometry geometry, const void *values,
             size_t size, struct error *error);
void rig_run(const struct device_function *function, gputask_geometry geometry, const void *values,
             size_t size);
/* Runs one thread of a kernel that takes an `int *`, and returns what it stored. */
int rig_value(const struct device_function *function);

struct program *rig_program(const char *text);
void rig_ask(struct program *program, const char *name, struct answer *answer);
void rig_wait(const struct answer *answer);
struct answer rig_find(struct program *program, const char *name);
struct answer rig_find_in(struct program_source source, const char *name);
/* In a source called test.cu. */
struct answer rig_compile(const char *text, const char *name);
/* Makes a FIFO, and returns a source whose compiler waits to read it. Valid until the next call. */
const char *rig_stuck_source(const char *fifo);

const struct device_function *expect_found(struct answer answer);
void expect_error(const struct error *error, gputask_status status, const char *words);
void expect_failure(struct answer answer, gputask_status status, const char *words);

/* The caller frees it. */
char *read_file(const char *path, size_t *size);

#define TEXT(text) .data = (text), .size = strlen(text)

TCase *add_case(Suite *suite, const char *name, void (*setup)(void));
void add_binary_tests(Suite *suite);
void add_child_tests(Suite *suite, void (*setup)(void));
void add_limit_tests(Suite *suite);
void add_loop_tests(Suite *suite);
void add_map_tests(Suite *suite);
void add_module_tests(Suite *suite, void (*setup)(void));
void add_nvrtc_map_tests(Suite *suite);
void add_nvrtc_reduction_tests(Suite *suite);
void add_nvrtc_tests(Suite *suite);
void add_reduction_tests(Suite *suite);
void add_signature_tests(Suite *suite, void (*setup)(void));
void add_source_tests(Suite *suite);
void add_tile_tests(Suite *suite);
void add_walk_tests(Suite *suite);

#endif
