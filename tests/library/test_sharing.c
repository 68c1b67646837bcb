/* Named buffers, and clients that die or fork. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/library/fixture.h"

static void append_entry(void *context, const char *name, const gputask_layout *layout)
{
    char *text = context;
    sprintf(text + strlen(text), "<%s %d %u %ju>", name, layout->type, layout->rank,
            (uintmax_t)layout->elements);
}

static const char *listing(void)
{
    static char text[1024];
    text[0] = '\0';
    OK(gputask_named_list(gpu, append_entry, text));
    return text;
}

START_TEST(named_buffer_outlives_its_clients)
{
    const int32_t values[2][3] = {{1, 2, 3}, {4, 5, 6}};
    int32_t found[2][3] = {0};
    gputask_buffer x;
    gputask_layout layout;
    OK(gputask_named_create(gpu, "a \"b\"/\n", GPUTASK_I32, 2, (uint64_t[]){2, 3}, values, false,
                            &x));
    named_cell("other");
    OK(gputask_buffer_destroy(gpu, x));
    OK(gputask_sync(gpu));
    client_close(gpu);

    client_open((gputask_options){0});
    ck_assert_ptr_nonnull(strstr(listing(), "<other 4 0 1>"));
    OK(gputask_named_remove(gpu, "other"));
    ck_assert_str_eq(listing(), "<a \"b\"/\n 3 2 6>");
    OK(gputask_named_open(gpu, "a \"b\"/\n", &x));
    OK(gputask_buffer_layout(gpu, x, &layout));
    ck_assert(layout.type == GPUTASK_I32 && layout.shape[0] == 2 && layout.shape[1] == 3);
    read_all(x, found);
    ck_assert(memcmp(found, values, sizeof values) == 0);
}
END_TEST

static gputask_status try_create(const char *name, gputask_type type, bool exist_ok,
                                 gputask_buffer *buffer)
{
    return gputask_named_create(gpu, name, type, 0, NULL, &(int64_t){9}, exist_ok, buffer);
}

static gputask_status ask_with(int64_t first, int64_t second, gputask_buffer *buffer)
{
    return gputask_named_create(gpu, "pair", GPUTASK_I64, 1, &(uint64_t){2},
                                (int64_t[]){first, second}, true, buffer);
}

START_TEST(other_data_is_refused)
{
    gputask_buffer x, again;
    int64_t found[2];
    OK(ask_with(1, 2, &x));
    FAILS(ask_with(2, 1, &again), GPUTASK_EXISTS, "'pair'", "buffers put", "buffers rm");
    ck_assert_uint_eq(again.id, 0);

    increment(x);
    OK(gputask_sync(gpu));
    OK(ask_with(1, 2, &again));
    read_all(again, found);
    ck_assert(found[0] == 2 && found[1] == 2);
    FAILS(ask_with(0, 0, &again), GPUTASK_EXISTS, "other data");

    /* What it holds takes the place of what it was made from. */
    OK(gputask_upload(gpu, x, (int64_t[]){5, 6}));
    OK(gputask_sync(gpu));
    OK(ask_with(5, 6, &again));
    increment(x);
    OK(gputask_sync(gpu));
    OK(ask_with(5, 6, &again));
    FAILS(ask_with(1, 2, &again), GPUTASK_EXISTS, "other data");

    OK(gputask_named_remove(gpu, "pair"));
    OK(gputask_named_create(gpu, "pair", GPUTASK_I64, 1, &(uint64_t){2}, NULL, false, &x));
    increment(x);
    OK(gputask_sync(gpu));
    OK(ask_with(0, 0, &again));
    FAILS(ask_with(5, 6, &again), GPUTASK_EXISTS, "other data");
}
END_TEST

START_TEST(names_are_checked)
{
    gputask_buffer x = named_cell("taken"), again;
    char name[257] = "";
    increment(x);
    OK(gputask_sync(gpu));

    OK(gputask_named_create(gpu, "taken", GPUTASK_I64, 0, NULL, NULL, true, &again));
    ck_assert_int_eq(read_i64(again), 1);
    FAILS(try_create("taken", GPUTASK_I64, false, &again), GPUTASK_EXISTS, "taken");
    FAILS(try_create("taken", GPUTASK_F64, true, &again), GPUTASK_EXISTS, "taken", "i64", "f64");
    FAILS(gputask_named_open(gpu, "absent", &again), GPUTASK_NOT_FOUND, "absent");
    FAILS(gputask_named_remove(gpu, "absent"), GPUTASK_NOT_FOUND, "absent");
    FAILS(try_create(name, GPUTASK_I64, false, &again), GPUTASK_INVALID, "name");
    OK(try_create(memset(name, 'n', 255), GPUTASK_I64, false, &again));
    FAILS(try_create(memset(name, 'n', 256), GPUTASK_I64, false, &again), GPUTASK_LIMIT, "255");
    ck_assert_int_eq(read_i64(x), 1);
}
END_TEST

START_TEST(removal_frees_the_name_first)
{
    gputask_buffer old = named_cell("x");
    increment(old);
    OK(gputask_named_remove(gpu, "x"));
    ck_assert_str_eq(listing(), "");
    gputask_buffer successor = named_cell("x");
    increment(old);
    ck_assert_int_eq(read_i64(old), 2);
    ck_assert_int_eq(read_i64(successor), 0);

    OK(gputask_named_remove(gpu, "x"));
    OK(gputask_buffer_destroy(gpu, successor));
    OK(gputask_sync(gpu));
    ck_assert_uint_gt(stats().memory_used, 0);
    OK(gputask_buffer_destroy(gpu, old));
    OK(gputask_sync(gpu));
    ck_assert_uint_eq(stats().memory_used, 0);
}
END_TEST

START_TEST(submits_are_ordered_between_clients)
{
    gputask_client *first = gpu;
    gputask_buffer mine = named_cell("x");
    gputask_client *second = client_open((gputask_options){.priority = GPUTASK_HIGH});
    gputask_buffer theirs = named_cell("x");

    for (int i = 0; i < 20; i++) {
        gpu = first;
        linger(mine, i == 0 ? 10 : 0);
        OK(gputask_submit(gpu, NULL));
        gpu = second;
        LAUNCH(sum, gputask_write(theirs), gputask_read(theirs), gputask_read(theirs));
        OK(gputask_submit(gpu, NULL));
    }
    ck_assert_int_eq(read_i64(theirs), (2 << 20) - 2);
}
END_TEST

static void add_to_the_total(int number)
{
    gputask_buffer total = named_cell("total");
    child_ready();
    for (int i = 0; i < 200; i++) {
        if (number % 2)
            LAUNCH(count, gputask_accumulate(total));
        else
            increment(total);
        if (i % 10 == number)
            OK(gputask_sync(gpu));
    }
    OK(gputask_sync(gpu));
}

START_TEST(processes_lose_no_update)
{
    pid_t children[4];
    for (int i = 0; i < 4; i++)
        children[i] = child_start(add_to_the_total, i);
    for (int i = 0; i < 4; i++)
        child_join(children[i]);
    ck_assert_int_eq(read_i64(named_cell("total")), 800);
}
END_TEST

static void queue_work_and_wait(int number)
{
    (void)number;
    gputask_buffer own = vector(GPUTASK_I64, MIB, NULL);
    LAUNCH(add, gputask_write(named_cell("result")), gputask_read(named_cell("gate")),
           gputask_i64(1));
    linger(own, 100);
    OK(gputask_submit(gpu, NULL));
    EVENTUALLY(stats().memory_used >= 8 * MIB);
    child_ready();
    pause();
}

START_TEST(client_is_killed)
{
    gputask_buffer gate = named_cell("gate"), result = named_cell("result"), mine = cell(0);
    void *data;
    increment(result);
    increment(gate);
    increment(mine);
    OK(gputask_acquire(gpu, gate, GPUTASK_RW, &data));
    OK(gputask_sync(gpu));
    gputask_stats before = stats();

    child_kill(child_start(queue_work_and_wait, 0));
    increment(mine);
    EVENTUALLY(stats().memory_used <= before.memory_used);
    OK(gputask_release(gpu, gate));
    FAILS(try_read(result), GPUTASK_CANCELLED, "client");
    ck_assert_int_eq(read_i64(gate), 1);
    ck_assert_int_eq(read_i64(mine), 2);
}
END_TEST

/* The worker holds back a client whose replies pile up, but not once that client has gone. */
START_TEST(client_goes_with_replies_unread)
{
    static int64_t unread[300][4096];
    const uint64_t shape[] = {1, 1};
    gputask_client *staying = gpu;
    gputask_buffer mine, theirs;
    OK(gputask_named_create(gpu, "m", GPUTASK_F64, 2, shape, &(double){1}, false, &mine));
    OK(gputask_potrf(gpu, mine));
    OK(gputask_sync(gpu));

    client_open((gputask_options){0});
    OK(gputask_named_open(gpu, "m", &theirs));
    gputask_buffer x = vector(GPUTASK_I64, COUNT_OF(unread[0]), NULL);
    LAUNCH(linger, gputask_rw(cell(0)), gputask_u32(150), gputask_also(gputask_rw(theirs)));
    OK(gputask_potrf(gpu, theirs));
    linger(x, 10);
    for (size_t i = 0; i < COUNT_OF(unread); i++)
        OK(gputask_download(gpu, x, unread[i]));
    OK(gputask_submit(gpu, NULL));
    usleep(70000);
    client_close(gpu);

    gpu = staying;
    OK(gputask_fill(gpu, mine, &(double){5}));
    ck_assert_double_eq(read_f64(mine), 5);
}
END_TEST

/* The test writes a byte to the first to let the grandchild go on, and reads its verdict from the
 * second. */
static int go_pipe[2], verdict_pipe[2];

static void fork_and_exit(int number)
{
    (void)number;
    gputask_buffer x = vector(GPUTASK_I64, MIB, NULL);
    char byte;
    void *data;
    increment(x);
    OK(gputask_acquire(gpu, x, GPUTASK_READ, &data));
    child_ready();
    if (fork() != 0)
        return;

    REQUIRE(read(go_pipe[0], &byte, 1) == 1, "the test has gone");
    FAILS(gputask_fill(gpu, x, &(int64_t){1}), GPUTASK_LOST, "fork");
    FAILS(gputask_sync(gpu), GPUTASK_LOST, "fork");
    client_close(gpu);
    expect_service();
    REQUIRE(write(verdict_pipe[1], "", 1) == 1, "the test has gone");
}

START_TEST(forked_child_keeps_nothing_alive)
{
    char byte;
    ck_assert(pipe(go_pipe) == 0 && pipe(verdict_pipe) == 0);
    child_join(child_start(fork_and_exit, 0));
    close(verdict_pipe[1]);
    EVENTUALLY(stats().memory_used == 0);

    ck_assert_int_eq(write(go_pipe[1], "", 1), 1);
    REQUIRE(read(verdict_pipe[0], &byte, 1) == 1, "the forked child failed");
    close(verdict_pipe[0]);
    close(go_pipe[0]);
    close(go_pipe[1]);
}
END_TEST

enum { WORDS = 3 * MIB, OLD = 1, NEW = 2 };

enum dying_step {
    HOLDING_TO_READ,
    HOLDING_TO_WRITE,
    RELEASED,
    UPLOADING,
    UPLOADED,
    UNSUBMITTED,
    RUNNING,
    FINISHED,
    CREATING,
};

static void stop_here(int number)
{
    (void)number;
    child_ready();
    pause();
}

/* With a `trap`, reading the last page calls it. */
static int64_t *new_words(void (*trap)(int))
{
    int64_t *words = mmap(NULL, WORDS * sizeof *words, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    REQUIRE(words != MAP_FAILED, "out of memory");
    for (size_t i = 0; i < WORDS; i++)
        words[i] = NEW;
    if (trap) {
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = trap}, NULL);
        mprotect((char *)(words + WORDS) - page, page, PROT_NONE);
    }
    return words;
}

static void write_until(int step)
{
    gputask_buffer x;
    void *data;
    OK(gputask_named_open(gpu, "x", &x));

    if (step <= RELEASED) {
        OK(gputask_acquire(gpu, x, step == HOLDING_TO_READ ? GPUTASK_READ : GPUTASK_RW, &data));
        if (step != HOLDING_TO_READ)
            memcpy(data, new_words(NULL), WORDS * sizeof(int64_t) / (step == RELEASED ? 1 : 2));
        if (step == RELEASED)
            OK(gputask_release(gpu, x));
    } else if (step <= UPLOADED) {
        OK(gputask_upload(gpu, x, new_words(step == UPLOADING ? stop_here : NULL)));
    } else if (step <= FINISHED) {
        LAUNCH(linger, gputask_rw(cell(0)), gputask_u32(30), gputask_also(gputask_rw(x)));
        OK(gputask_fill(gpu, x, &(int64_t){NEW}));
        if (step != UNSUBMITTED)
            OK(step == RUNNING ? gputask_submit(gpu, NULL) : gputask_sync(gpu));
    } else {
        OK(gputask_named_create(gpu, "y", GPUTASK_I64, 1, &(uint64_t){WORDS}, new_words(stop_here),
                                false, &x));
    }
    stop_here(0);
}

START_TEST(killed_while_writing)
{
    int64_t *found = allocate(WORDS, sizeof *found);
    gputask_buffer x;
    OK(gputask_named_create(gpu, "x", GPUTASK_I64, 1, &(uint64_t){WORDS}, NULL, false, &x));

    for (int step = 0; step < CREATING; step++) {
        OK(gputask_fill(gpu, x, &(int64_t){OLD}));
        OK(gputask_sync(gpu));
        child_kill(child_start(write_until, step));
        OK(gputask_download(gpu, x, found));
        gputask_status status = gputask_sync(gpu);

        if (status != GPUTASK_OK && step != HOLDING_TO_READ && step != FINISHED) {
            FAILS(status, GPUTASK_CANCELLED, "client");
            continue;
        }
        OK(status);
        REQUIRE(found[0] == NEW ? step != HOLDING_TO_READ : found[0] == OLD && step != FINISHED,
                "step %d left %jd", step, (intmax_t)found[0]);
        REQUIRE(memcmp(found, found + 1, (WORDS - 1) * sizeof *found) == 0,
                "step %d left it half written", step);
    }

    child_kill(child_start(write_until, CREATING));
    FAILS(gputask_named_open(gpu, "y", &x), GPUTASK_NOT_FOUND, "y");
    free(found);
}
END_TEST

static int64_t *slow_words;

static void dawdle(int number)
{
    (void)number;
    child_ready();
    poll(NULL, 0, 50);
    mprotect(slow_words, WORDS * sizeof *slow_words, PROT_READ);
}

static void create_slowly(int number)
{
    (void)number;
    slow_words = new_words(dawdle);
    OK(gputask_named_create(gpu, "x", GPUTASK_I64, 1, &(uint64_t){WORDS}, slow_words, false,
                            &(gputask_buffer){0}));
    OK(gputask_sync(gpu));
}

START_TEST(nobody_sees_it_half_filled)
{
    gputask_buffer x;
    int64_t last = 0;
    pid_t child = child_start(create_slowly, 0);
    OK(gputask_named_create(gpu, "x", GPUTASK_I64, 1, &(uint64_t){WORDS}, NULL, true, &x));
    OK(gputask_download_part(gpu, x, WORDS - 1, 1, &last));
    OK(gputask_sync(gpu));
    ck_assert_int_eq(last, NEW);
    child_join(child);
}
END_TEST

START_TEST(signal_interrupts_an_open)
{
    gputask_buffer y;
    OK(gputask_named_create(gpu, "x", GPUTASK_I64, 1, &(uint64_t){WORDS}, NULL, false, &y));
    pid_t maker = child_start(write_until, CREATING);
    keep_signalling(true);
    FAILS(gputask_named_open(gpu, "y", &y), GPUTASK_INTERRUPTED, "signal");
    keep_signalling(false);
    OK(gputask_sync(gpu));
    child_kill(maker);
    FAILS(gputask_named_open(gpu, "y", &y), GPUTASK_NOT_FOUND, "y");
}
END_TEST

/* The slow tasks take all the room that a client has on the device, and so delay the upload. */
START_TEST(created_buffer_needs_nothing_more_of_its_maker)
{
    gputask_client *reader = gpu;
    client_open((gputask_options){0});
    gputask_buffer busy = cell(0), x;
    for (int i = 0; i < 200; i++)
        linger(busy, 2);
    OK(gputask_named_create(gpu, "x", GPUTASK_I64, 0, NULL, &(int64_t){7}, false, &x));
    OK(gputask_cancel_all(gpu));
    gpu = reader;
    OK(gputask_named_open(gpu, "x", &x));
    ck_assert_int_eq(read_i64(x), 7);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("sharing");
    EACH_EXECUTOR(suite, named_buffer_outlives_its_clients, other_data_is_refused,
                  names_are_checked, removal_frees_the_name_first,
                  submits_are_ordered_between_clients, processes_lose_no_update, client_is_killed,
                  forked_child_keeps_nothing_alive);
    ONCE_ON_GPU(suite, killed_while_writing, nobody_sees_it_half_filled);
    ONCE(suite, signal_interrupts_an_open, created_buffer_needs_nothing_more_of_its_maker);
    /* Loading the linear algebra takes a GPU seconds. */
    if (!on_gpu())
        EACH_EXECUTOR(suite, client_goes_with_replies_unread);
    return run_suite(suite, "");
}
