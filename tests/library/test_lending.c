/* Named buffers acquired on the device. Only the host's can be mapped here: the Python tests map a
 * GPU's. */
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/library/fixture.h"

static int64_t *map_export(const gputask_export *memory, int protection)
{
    void *data = mmap(NULL, memory->size, protection, MAP_SHARED, memory->fd, 0);
    ck_assert_ptr_ne(data, MAP_FAILED);
    close(memory->fd);
    return data;
}

static int64_t *borrow(gputask_buffer buffer, gputask_mode mode)
{
    gputask_export memory;
    OK(gputask_acquire_device(gpu, buffer, mode, &memory));
    return map_export(&memory, mode == GPUTASK_READ ? PROT_READ : PROT_READ | PROT_WRITE);
}

START_TEST(describes_the_memory)
{
    gputask_export memory;
    gputask_buffer x = named_cell("x"), empty;
    OK(gputask_acquire_device(gpu, x, GPUTASK_READ, &memory));
    ck_assert_uint_ge(memory.size, sizeof(int64_t));
    ck_assert_uint_eq(strlen(memory.uuid), on_gpu() ? 40 : 0);
    ck_assert_int_eq(close(memory.fd), 0);
    OK(gputask_release(gpu, x));

    OK(gputask_named_create(gpu, "empty", GPUTASK_F32, 1, &(uint64_t){0}, NULL, false, &empty));
    OK(gputask_acquire_device(gpu, empty, GPUTASK_RW, &memory));
    ck_assert(memory.size == 0 && memory.fd == -1);
    OK(gputask_release(gpu, empty));

    FAILS(gputask_acquire_device(gpu, cell(0), GPUTASK_READ, &memory), GPUTASK_INVALID, "named");
    FAILS(gputask_acquire_device(gpu, x, GPUTASK_READ, NULL), GPUTASK_INVALID, "NULL");
}
END_TEST

START_TEST(is_ordered_like_a_task)
{
    gputask_buffer x = named_cell("x");
    ck_assert_int_eq(*borrow(x, GPUTASK_READ), 0);
    OK(gputask_release(gpu, x));

    linger(x, 20);
    int64_t *data = borrow(x, GPUTASK_RW);
    ck_assert_int_eq(*data, 1);
    increment(x);
    gputask_ticket after = submit();
    ck_assert_int_eq(gputask_wait(gpu, after, 20), GPUTASK_AGAIN);
    *data = 41;
    OK(gputask_release(gpu, x));
    OK(wait_for(after));
    ck_assert_int_eq(read_i64(x), 42);
}
END_TEST

START_TEST(agrees_with_the_host_copy)
{
    gputask_buffer x = named_cell("x");
    void *copy;
    OK(gputask_acquire(gpu, x, GPUTASK_WRITE, &copy));
    *(int64_t *)copy = 5;
    OK(gputask_release(gpu, x));

    int64_t *data = borrow(x, GPUTASK_RW);
    ck_assert_int_eq(*data, 5);
    *data = 6;
    OK(gputask_release(gpu, x));

    OK(gputask_acquire(gpu, x, GPUTASK_READ, &copy));
    ck_assert_int_eq(*(int64_t *)copy, 6);
    OK(gputask_release(gpu, x));
}
END_TEST

/* The kernel reports a bad address where a store would fault. */
static bool can_write(void *address)
{
    int ends[2];
    ck_assert(pipe(ends) == 0 && write(ends[1], "\x55", 1) == 1);
    bool written = read(ends[0], address, 1) == 1;
    close(ends[0]);
    close(ends[1]);
    return written;
}

START_TEST(a_reader_cannot_write_the_host_copy)
{
    gputask_buffer x = cell(0);
    void *data;
    for (int round = 0; round < 2; round++) {
        OK(gputask_acquire(gpu, x, GPUTASK_RW, &data));
        ck_assert(can_write(data));
        *(int64_t *)data = 7;
        OK(gputask_release(gpu, x));

        OK(gputask_acquire(gpu, x, GPUTASK_READ, &data));
        ck_assert(!can_write(data) && *(int64_t *)data == 7);
        OK(gputask_release(gpu, x));
    }
    ck_assert_int_eq(read_i64(x), 7);
}
END_TEST

START_TEST(a_reader_cannot_write_device_memory)
{
    gputask_export memory;
    OK(gputask_acquire_device(gpu, named_cell("x"), GPUTASK_READ, &memory));
    ck_assert(mmap(NULL, memory.size, PROT_WRITE, MAP_SHARED, memory.fd, 0) == MAP_FAILED &&
              errno == EACCES);
    ck_assert_int_eq(write(memory.fd, "\1", 1), -1);
    ck_assert_int_eq(mprotect(map_export(&memory, PROT_READ), memory.size, PROT_WRITE), -1);
}
END_TEST

START_TEST(is_never_reused)
{
    gputask_buffer x = named_cell("x");
    increment(x);
    const int64_t *data = borrow(x, GPUTASK_READ);
    OK(gputask_named_remove(gpu, "x"));
    OK(gputask_buffer_destroy(gpu, x));
    EVENTUALLY(stats().memory_used == 0);

    OK(gputask_fill(gpu, named_cell("x"), &(int64_t){7}));
    ck_assert_int_eq(read_i64(cell(8)), 8);
    ck_assert_int_eq(*data, 1);
}
END_TEST

START_TEST(limit_of_named_buffers)
{
    enum { LIMIT = 4096 };
    gputask_buffer extra;
    char name[16];
    for (int i = 0; i < LIMIT; i++) {
        snprintf(name, sizeof name, "%d", i);
        named_cell(name);
    }
    FAILS(gputask_named_create(gpu, "extra", GPUTASK_I64, 0, NULL, NULL, false, &extra),
          GPUTASK_LIMIT, "4096");
    for (int i = 0; i < LIMIT; i++) {
        snprintf(name, sizeof name, "%d", i);
        OK(gputask_named_remove(gpu, name));
    }
    named_cell("extra");
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("lending");
    ONCE(suite, describes_the_memory, limit_of_named_buffers, a_reader_cannot_write_the_host_copy);
    if (!on_gpu())
        EACH_EXECUTOR(suite, is_ordered_like_a_task, agrees_with_the_host_copy, is_never_reused,
                      a_reader_cannot_write_device_memory);
    return run_suite(suite, "");
}
