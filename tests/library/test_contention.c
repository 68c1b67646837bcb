/* Memory, time limits and named buffers where workers compete or end. */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/library/fixture.h"
#include "tests/library/program.h"

static const gputask_options isolated = {.flags = GPUTASK_ISOLATED};

static gputask_buffer filled(uint64_t bytes, int64_t value)
{
    gputask_buffer buffer = vector(GPUTASK_I64, bytes / sizeof value, NULL);
    OK(gputask_fill(gpu, buffer, &value));
    return buffer;
}

static void replace_worker(void)
{
    pid_t old = (pid_t)stats().worker_pid;
    kill(old, SIGKILL);
    EVENTUALLY(!process_lives(old));
    client_close(gpu);
    client_open((gputask_options){0});
}

static void churn(int kibibytes)
{
    client_open(isolated);
    child_ready();
    for (int64_t round = 0;; round++) {
        uint64_t count = kibibytes * KIB / 8 / (1 + round % 4);
        gputask_buffer x = filled(count * 8, round);
        int64_t last = -1;
        gputask_download_part(gpu, x, count - 1, 1, &last);
        gputask_status status = gputask_sync(gpu);
        REQUIRE(status == GPUTASK_NO_MEMORY || (status == GPUTASK_OK && last == round), "%s",
                gputask_error(gpu));
        OK(gputask_buffer_destroy(gpu, x));
        OK(gputask_sync(gpu));
    }
}

/* The programs need far less at once than the rival leaves. */
START_TEST(random_programs_beside_a_rival)
{
    pid_t rival = child_start(churn, 1024);
    run_programs((struct program_style){.seeds = 3, .clients = 1, .spares = 32, .failures = true});
    ck_assert_uint_gt(stats().evictions, 0);
    child_kill(rival);
    OK(gputask_sync(gpu));
    /* No allowance is lost. */
    gputask_buffer all = vector(GPUTASK_I64, 4 * MIB / 8, NULL);
    EVENTUALLY(!gputask_fill(gpu, all, &(int64_t){3}) && !gputask_sync(gpu));
}
END_TEST

/* What the two need together fits the limit. */
START_TEST(two_workers_that_fit_never_fail)
{
    enum { ROUNDS = 2000 };
    unsigned failures = 0;
    pid_t rival = child_start(churn, 512);
    for (int i = 0; i < ROUNDS; i++) {
        /* This one may fail. It has the supervisor reclaim what the rival has spare. */
        gputask_buffer x = filled(4 * MIB, i);
        OK(gputask_buffer_destroy(gpu, x));
        (void)gputask_sync(gpu);
        x = filled(3 * MIB + MIB / 2, i);
        if (gputask_sync(gpu) != GPUTASK_OK && failures++ == 0)
            dprintf(STDERR_FILENO, "first error: %s\n", gputask_error(gpu));
        OK(gputask_buffer_destroy(gpu, x));
        OK(gputask_sync(gpu));
    }
    child_kill(rival);
    ck_assert_uint_eq(failures, 0);
}
END_TEST

START_TEST(workers_share_one_quota)
{
    for (int i = 0; i < 4; i++)
        filled(MIB, i);
    OK(gputask_sync(gpu));
    ck_assert_uint_eq(stats().memory_used, 4 * MIB);
    gputask_client *hog = gpu;
    client_open(isolated);
    FAILS(try_read(cell(7)), GPUTASK_NO_MEMORY, "limit", "4 MiB");
    client_close(hog);
    EVENTUALLY(try_read(cell(7)) == GPUTASK_OK);
}
END_TEST

static uint64_t shared_bytes(pid_t pid)
{
    char path[64], line[256];
    uint64_t bytes = 0;
    snprintf(path, sizeof path, "/proc/%d/status", (int)pid);
    FILE *file = fopen(path, "re");
    ck_assert_ptr_nonnull(file);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, "RssShmem:", strlen("RssShmem:")) == 0)
            bytes = strtoull(strchr(line, ':') + 1, NULL, 10) * KIB;
    fclose(file);
    return bytes;
}

START_TEST(host_limit_covers_pooled_memory)
{
    struct daemon daemon = daemon_start("[limits]\nhost-memory = 64M\n");
    pid_t workers[3];
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        void *data;
        client_open(isolated);
        workers[i] = (pid_t)stats().worker_pid;
        gputask_buffer x = filled(48 * MIB, 1);
        OK(gputask_acquire(gpu, x, GPUTASK_READ, &data));
        OK(gputask_buffer_destroy(gpu, x));
        OK(gputask_sync(gpu));
    }
    EVENTUALLY(shared_bytes(workers[0]) + shared_bytes(workers[1]) + shared_bytes(workers[2]) <=
               64 * MIB);
    ck_assert(daemon_stop(&daemon, true));
}
END_TEST

/* Each part runs for longer than a graph may stay silent. */
START_TEST(time_limit_spares_many_short_kernels)
{
    struct daemon daemon = daemon_start("[limits]\ntime = 200ms\n");
    gputask_plan plan;
    executor = GPUTASK_GRAPH;
    client_open((gputask_options){0});
    gputask_buffer x = cell(0);
    for (int i = 0; i < 100; i++)
        linger(x, 20);
    ck_assert_int_eq(read_i64(x), 100);

    OK(gputask_plan_begin(gpu));
    for (int i = 0; i < 100; i++)
        linger(x, 20);
    OK(gputask_plan_end(gpu, &plan));
    OK(gputask_plan_run(gpu, plan, NULL, 0));
    ck_assert_int_eq(read_i64(x), 200);

    OK(gputask_while_begin(gpu, cell(1), 2, GPUTASK_CONTINUE_ON_LIMIT));
    OK(gputask_repeat_begin(gpu, 20));
    linger(x, 20);
    OK(gputask_loop_end(gpu));
    OK(gputask_loop_end(gpu));
    ck_assert_int_eq(read_i64(x), 240);
    ck_assert(daemon_stop(&daemon, true));
}
END_TEST

START_TEST(withdrawn_acquisition_spoils_nothing)
{
    gputask_buffer x = named_cell("x");
    gputask_ticket ticket;
    void *data;
    increment(x);
    linger(x, 200);
    gputask_ticket slow = submit();
    OK(gputask_acquire_begin(gpu, x, GPUTASK_WRITE, &data, &ticket));
    usleep(50000);
    OK(gputask_cancel(gpu, ticket));
    FAILS(wait_for(ticket), GPUTASK_CANCELLED, "cancelled");
    OK(wait_for(slow));
    usleep(100000);
    replace_worker();
    ck_assert_int_eq(read_i64(named_cell("x")), 2);
}
END_TEST

START_TEST(cancelled_while_queued_spoils_nothing)
{
    gputask_buffer x = named_cell("x");
    gputask_client *holder = gpu;
    gputask_ticket ticket;
    void *data;
    increment(x);
    OK(gputask_acquire(gpu, x, GPUTASK_READ, &data));
    client_open((gputask_options){0});
    OK(gputask_acquire_begin(gpu, named_cell("x"), GPUTASK_WRITE, &data, &ticket));
    OK(gputask_cancel(gpu, ticket));
    FAILS(wait_for(ticket), GPUTASK_CANCELLED, "cancelled");
    gpu = holder;
    OK(gputask_release(gpu, x));
    usleep(100000);
    replace_worker();
    ck_assert_int_eq(read_i64(named_cell("x")), 1);
}
END_TEST

START_TEST(stale_borrower_changes_nothing)
{
    gputask_export memory;
    OK(gputask_acquire_device(gpu, named_cell("x"), GPUTASK_RW, &memory));
    int64_t *data = mmap(NULL, memory.size, PROT_READ | PROT_WRITE, MAP_SHARED, memory.fd, 0);
    close(memory.fd);
    pid_t old = (pid_t)stats().worker_pid;
    kill(old, SIGKILL);
    EVENTUALLY(!process_lives(old));

    client_open((gputask_options){0});
    gputask_buffer x = named_cell("x");
    OK(gputask_fill(gpu, x, &(int64_t){5}));
    OK(gputask_sync(gpu));
    *data = 666; /* The borrower has not released, and has been told nothing. */
    ck_assert_int_eq(read_i64(x), 5);
}
END_TEST

START_TEST(dismissed_borrower_changes_nothing)
{
    gputask_client *other = gpu;
    gputask_export memory;
    client_open((gputask_options){0});
    OK(gputask_acquire_device(gpu, named_cell("x"), GPUTASK_RW, &memory));
    int64_t *data = mmap(NULL, memory.size, PROT_READ | PROT_WRITE, MAP_SHARED, memory.fd, 0);
    close(memory.fd);
    client_close(gpu);

    gpu = other;
    OK(gputask_fill(gpu, named_cell("x"), &(int64_t){5}));
    OK(gputask_sync(gpu));
    *data = 666;
    ck_assert_int_eq(read_i64(named_cell("x")), 5);
    replace_worker();
    ck_assert_int_eq(read_i64(named_cell("x")), 5);
}
END_TEST

START_TEST(many_lent_at_once)
{
    enum { COUNT = 300 };
    static gputask_buffer all[COUNT];
    static gputask_export memory[COUNT];
    static gputask_ticket tickets[COUNT];
    struct daemon daemon = daemon_start("");
    client_open((gputask_options){0});
    for (int i = 0; i < COUNT; i++) {
        char name[16];
        snprintf(name, sizeof name, "n%d", i);
        increment(all[i] = named_cell(name));
    }
    for (int i = 0; i < COUNT; i++)
        OK(gputask_acquire_device_begin(gpu, all[i], GPUTASK_READ, &memory[i], &tickets[i]));
    usleep(200000);
    for (int i = 0; i < COUNT; i++) {
        OK(wait_for(tickets[i]));
        close(memory[i].fd);
        OK(gputask_release(gpu, all[i]));
    }
    OK(gputask_sync(gpu));
    replace_worker();
    for (int i = 0; i < COUNT; i++) {
        char name[16];
        snprintf(name, sizeof name, "n%d", i);
        ck_assert_int_eq(read_i64(named_cell(name)), 1);
    }
    client_close(gpu);
    ck_assert(daemon_stop(&daemon, true));
}
END_TEST

/* Each kind of write adds one to every element, so an exact buffer is level and not behind. */
START_TEST(killed_between_mixed_writes)
{
    enum { BUFFERS = 4, COUNT = 8192, ROUNDS = 25 };
    static int64_t data[COUNT];
    int64_t value[BUFFERS] = {0}, sure[BUFFERS] = {0};
    unsigned seed = 1 + executor, exact = 0;
    struct daemon daemon = daemon_start("");
    client_open((gputask_options){0});
    for (int round = 0; round < ROUNDS; round++) {
        gputask_buffer x[BUFFERS];
        for (int b = 0; b < BUFFERS; b++) {
            char name[] = {(char)('a' + b), 0};
            OK(gputask_named_create(gpu, name, GPUTASK_I64, 1, &(uint64_t){COUNT}, NULL, true,
                                    &x[b]));
            gputask_download(gpu, x[b], data);
            gputask_status status = gputask_sync(gpu);
            REQUIRE(!status || status == GPUTASK_LOST, "%s", gputask_error(gpu));
            for (int i = 0; !status && i < COUNT; i++)
                REQUIRE(data[i] == data[0] && data[0] >= sure[b] && data[0] <= value[b],
                        "round %d: %jd, %jd not in %jd..%jd", round, data[0], data[i], sure[b],
                        value[b]);
            exact += !status;
            if (status)
                OK(gputask_fill(gpu, x[b], &value[b]));
            else
                sure[b] = value[b] = data[0];
        }
        pid_t worker = (pid_t)stats().worker_pid;
        for (int n = rand_r(&seed) % 12; n > 0; n--) {
            int b = rand_r(&seed) % BUFFERS;
            int64_t next = ++value[b], *at;
            gputask_export memory;
            for (int i = 0; i < COUNT; i++)
                data[i] = next;
            switch (rand_r(&seed) % 6) {
            case 0:
                OK(gputask_upload(gpu, x[b], data));
                break;
            case 1:
                OK(gputask_acquire(gpu, x[b], GPUTASK_RW, (void **)&at));
                for (int i = 0; i < COUNT; i++)
                    at[i]++;
                OK(gputask_release(gpu, x[b]));
                sure[b] = next;
                break;
            case 2:
                OK(gputask_acquire_device(gpu, x[b], GPUTASK_RW, &memory));
                at = mmap(NULL, memory.size, PROT_READ | PROT_WRITE, MAP_SHARED, memory.fd, 0);
                for (int i = 0; i < COUNT; i++)
                    at[i]++;
                munmap(at, memory.size);
                close(memory.fd);
                OK(gputask_release(gpu, x[b]));
                sure[b] = next;
                break;
            case 3:
                OK(gputask_copy(gpu, x[b], vector(GPUTASK_I64, COUNT, data)));
                break;
            case 4:
                OK(gputask_fill(gpu, x[b], &next));
                OK(gputask_sync(gpu));
                sure[b] = next;
                break;
            default:
                OK(gputask_fill(gpu, x[b], &next));
            }
        }
        OK(gputask_submit(gpu, NULL));
        usleep(rand_r(&seed) % 2 ? 0 : rand_r(&seed) % 500);
        kill(worker, SIGKILL);
        EVENTUALLY(!process_lives(worker));
        client_close(gpu);
        client_open((gputask_options){0});
    }
    ck_assert_uint_gt(exact, ROUNDS);
    client_close(gpu);
    ck_assert(daemon_stop(&daemon, true));
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("contention");
    EACH_EXECUTOR(suite, random_programs_beside_a_rival);
    ONCE(suite, killed_between_mixed_writes, workers_share_one_quota,
         withdrawn_acquisition_spoils_nothing, cancelled_while_queued_spoils_nothing,
         stale_borrower_changes_nothing, dismissed_borrower_changes_nothing, many_lent_at_once);
    /* The checking device makes its times up, and has nothing to add to the others. */
    if (!strstr(required_variable("GPUTASK_WORKER"), "checking"))
        ONCE(suite, time_limit_spares_many_short_kernels, two_workers_that_fit_never_fail,
             host_limit_covers_pooled_memory);
    return run_suite(suite, "[limits]\nmemory = 4M\n");
}
