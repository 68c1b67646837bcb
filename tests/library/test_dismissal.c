/* A client that its time limit ends learns so only at a later call. Until then it uses the host
 * memory that it was lent. */
#include <string.h>
#include <unistd.h>

#include "tests/library/fixture.h"

enum { STAGED = 8192 }; /* Cells: too many to travel in a message. */

static struct victim {
    gputask_client *client;
    gputask_buffer gate, own;
    gputask_ticket ticket;
    void *held;
    int64_t received[STAGED];
} victim;

static const int64_t *cells_of(int64_t value)
{
    static int64_t cells[STAGED];
    for (size_t i = 0; i < STAGED; i++)
        cells[i] = value;
    return cells;
}

/* The victim gets a buffer of ones, adds its `last_work`, which waits for the gate, and holds the
 * named cell "x". False if its time was too short for that. */
static bool prepare_victim(uint64_t limit_ms, gputask_mode mode, gputask_status (*last_work)(void))
{
    gputask_options options = {.size = sizeof options, .time_limit_ms = limit_ms};
    gputask_buffer x;
    return !gputask_connect(&options, &victim.client) &&
           !gputask_named_open(victim.client, "x", &x) &&
           !gputask_named_open(victim.client, "gate", &victim.gate) &&
           !gputask_buffer_create(victim.client, GPUTASK_I64, 1, &(uint64_t){STAGED},
                                  &victim.own) &&
           !gputask_upload(victim.client, victim.own, cells_of(1)) &&
           !gputask_acquire(victim.client, x, mode, &victim.held) &&
           (!last_work || (!gputask_copy(victim.client, victim.own, victim.gate) && !last_work() &&
                           !gputask_submit(victim.client, &victim.ticket)));
}

/* Returns when the victim's last work is done and its time is over, with neither known to it. */
static void dismiss_victim(gputask_mode mode, gputask_status (*last_work)(void))
{
    gputask_buffer x = named_cell("x"), gate;
    void *data;
    OK(gputask_named_create(gpu, "gate", GPUTASK_I64, 1, &(uint64_t){STAGED}, cells_of(1), true,
                            &gate));
    OK(gputask_acquire(gpu, gate, GPUTASK_RW, &data));
    for (uint64_t limit_ms = 1000; !prepare_victim(limit_ms, mode, last_work); limit_ms *= 2) {
        gputask_disconnect(victim.client);
        OK(gputask_fill(gpu, x, &(int64_t){0}));
        OK(gputask_sync(gpu));
    }
    OK(gputask_release(gpu, gate));
    if (mode != GPUTASK_READ)
        FAILS(try_read(x), GPUTASK_CANCELLED, "went away");
    OK(gputask_fill(gpu, x, &(int64_t){5}));
    OK(gputask_named_remove(gpu, "gate"));
    OK(gputask_sync(gpu));
}

START_TEST(its_acquisition_changes_nothing)
{
    void *data;
    dismiss_victim(GPUTASK_RW, NULL);
    gputask_buffer x = named_cell("x");
    OK(gputask_acquire(gpu, x, GPUTASK_RW, &data));
    *(int64_t *)victim.held = 666;
    OK(gputask_release(gpu, x));
    ck_assert_int_eq(read_i64(x), 5);

    gputask_buffer next = cell(6);
    OK(gputask_acquire(gpu, next, GPUTASK_RW, &data));
    *(int64_t *)victim.held = 777;
    OK(gputask_release(gpu, next));
    ck_assert_int_eq(read_i64(next), 6);
    gputask_disconnect(victim.client);
}
END_TEST

START_TEST(its_upload_changes_nothing)
{
    dismiss_victim(GPUTASK_READ, NULL);
    client_open((gputask_options){0});
    gputask_buffer next = vector(GPUTASK_I64, STAGED, NULL);
    void *data;
    OK(gputask_acquire(gpu, next, GPUTASK_RW, &data));
    OK(gputask_upload(gpu, next, cells_of(2))); /* It waits in the staging memory. */
    gputask_ticket ticket = submit();
    gputask_upload(victim.client, victim.own, cells_of(666));
    OK(gputask_release(gpu, next));
    OK(wait_for(ticket));

    read_all(next, victim.received);
    ck_assert_mem_eq(victim.received, cells_of(2), sizeof victim.received);
    gputask_disconnect(victim.client);
}
END_TEST

static gputask_status download(void)
{
    return gputask_download(victim.client, victim.own, victim.received);
}

static void receive(void *context, uint64_t n, const void *data, size_t size)
{
    (void)n;
    memcpy(context, data, size);
}

static gputask_status save(void)
{
    return gputask_save(victim.client, victim.own, receive, victim.received);
}

static void expect_intact(gputask_status (*last_work)(void))
{
    dismiss_victim(GPUTASK_READ, last_work);
    client_open((gputask_options){0});
    for (int i = 0; i < 8; i++) {
        void *data;
        gputask_buffer next = vector(GPUTASK_I64, STAGED, cells_of(666));
        OK(gputask_acquire(gpu, next, GPUTASK_READ, &data));
        OK(gputask_release(gpu, next));
    }
    gputask_wait(victim.client, victim.ticket, -1);
    ck_assert_mem_eq(victim.received, cells_of(1), sizeof victim.received);
    gputask_disconnect(victim.client);
}

START_TEST(its_last_download_is_intact)
{
    expect_intact(download);
}
END_TEST

START_TEST(its_last_snapshot_is_intact)
{
    expect_intact(save);
}
END_TEST

/* The last user of the memory that was lent is a named buffer, which goes with the worker. */
START_TEST(the_worker_ends_in_order_afterwards)
{
    struct daemon daemon = daemon_start("");
    client_open((gputask_options){0});
    void *data;
    gputask_buffer kept = named_cell("kept");
    OK(gputask_acquire(gpu, kept, GPUTASK_READ, &data));
    OK(gputask_release(gpu, kept));
    dismiss_victim(GPUTASK_RW, NULL);
    gputask_disconnect(victim.client);
    client_close(gpu);
    usleep(200000); /* A worker that still has clients exits without cleaning up. */
    ck_assert(daemon_stop(&daemon, true));
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("dismissal");
    ONCE(suite, its_acquisition_changes_nothing, its_upload_changes_nothing,
         its_last_download_is_intact, its_last_snapshot_is_intact);
    if (!on_gpu())
        ONCE(suite, the_worker_ends_in_order_afterwards);
    return run_suite(suite, "");
}
