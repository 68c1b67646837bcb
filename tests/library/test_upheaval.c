/* Clients cancel and leave at random, with too little memory. Which tasks run is then up to timing,
 * but a buffer that can be read at all holds what running every task in order would give. */
#include <stdio.h>

#include "tests/library/fixture.h"

enum {
    CLIENTS = 3,
    NAMED = 2,
    BUFFERS = NAMED + 8,
    COUNT = 448 * KIB / sizeof(int64_t),
    TICKETS = 8,
    STEPS = 1500,
};

/* Each step is submitted, so the steps of all clients are in order on the named buffers. */
static struct actor {
    gputask_client *client;
    gputask_buffer buffers[BUFFERS];
    int64_t *values[BUFFERS]; /* Of the first elements. */
    int64_t own_values[BUFFERS];
    gputask_plan plan;
    gputask_buffer plan_out, plan_in;
    gputask_ticket tickets[TICKETS];
} actors[CLIENTS];

static int64_t named_values[NAMED];
static unsigned short seed[3];
static unsigned exact;
static bool saving; /* The open batch needs its client to read, before another may wait for it. */

static unsigned below(unsigned bound)
{
    return (unsigned)nrand48(seed) / 16 % bound;
}

/* Whether it succeeded, where a cancel or a client's end is the only other outcome. */
static bool survived(gputask_status status)
{
    if (status != GPUTASK_CANCELLED)
        OK(status);
    return status == GPUTASK_OK;
}

static void add(gputask_buffer out, gputask_buffer in, int64_t amount)
{
    LAUNCH(add, gputask_write(out), gputask_read(in), gputask_i64(amount));
}

static void arrive(struct actor *actor)
{
    *actor = (struct actor){.client = client_open((gputask_options){0})};
    for (int i = 0; i < NAMED; i++) {
        const char name[] = {(char)('a' + i), '\0'};
        OK(gputask_named_create(gpu, name, GPUTASK_I64, 1, &(uint64_t){COUNT}, NULL, true,
                                &actor->buffers[i]));
        actor->values[i] = &named_values[i];
    }
    for (int i = NAMED; i < BUFFERS; i++) {
        actor->buffers[i] = vector(GPUTASK_I64, COUNT, NULL);
        actor->values[i] = &actor->own_values[i];
    }
    actor->plan_out = vector(GPUTASK_I64, COUNT, NULL);
    actor->plan_in = vector(GPUTASK_I64, COUNT, NULL);
    OK(gputask_plan_begin(gpu));
    add(actor->plan_out, actor->plan_in, 3);
    increment(actor->plan_out);
    OK(gputask_plan_end(gpu, &actor->plan));
    OK(gputask_sync(gpu));
}

static void ignore_snapshot(void *context, uint64_t n, const void *data, size_t size)
{
    (void)context, (void)n, (void)data, (void)size;
}

static void add_loop(gputask_buffer out, int64_t passes)
{
    gputask_buffer left = cell(passes);
    bool conditional = below(2);
    OK(conditional ? gputask_while_begin(gpu, left, passes, 0) : gputask_repeat_begin(gpu, passes));
    add(left, left, -1);
    increment(out);
    if (below(4) == 0) {
        OK(gputask_save(gpu, out, ignore_snapshot, NULL));
        saving = true;
    }
    OK(gputask_loop_end(gpu));
    OK(gputask_buffer_destroy(gpu, left));
}

static void add_work(struct actor *actor, unsigned to, unsigned from)
{
    static int64_t data[COUNT];
    gputask_buffer out = actor->buffers[to], in = actor->buffers[from];
    int64_t *value = actor->values[to], input = *actor->values[from], number = 1 + below(20);
    OK(gputask_priority_set(gpu, (gputask_priority)(GPUTASK_LOW + (int)below(3))));
    switch (below(8)) {
    case 0:
        add(out, in, number);
        *value = input + number;
        break;
    case 1:
        OK(gputask_copy(gpu, out, in));
        *value = input;
        break;
    case 2:
        OK(gputask_fill(gpu, out, &number));
        *value = number;
        break;
    case 3:
        *value = data[0] = number;
        survived(gputask_upload(gpu, out, data));
        break;
    case 4:
        add_loop(out, number);
        *value += number;
        break;
    case 5:
        OK(gputask_plan_run(gpu, actor->plan,
                            (gputask_binding[]){gputask_bind(actor->plan_out, out),
                                                gputask_bind(actor->plan_in, in)},
                            2));
        *value = input + 4;
        break;
    case 6:
        for (int i = 0; i < number; i++)
            LAUNCH(count, gputask_accumulate(out));
        *value += number;
        break;
    default:
        linger(out, 1);
        ++*value;
    }
}

static void submit_work(struct actor *actor)
{
    gputask_ticket *ticket = &actor->tickets[below(TICKETS)];
    if (ticket->id)
        survived(wait_for(*ticket));
    for (unsigned left = 1 + below(4); left > 0; left--)
        add_work(actor, below(BUFFERS), below(BUFFERS));
    *ticket = submit();
    if (below(6) == 0)
        OK(gputask_cancel(gpu, *ticket));
    if (saving) {
        survived(wait_for(*ticket));
        *ticket = (gputask_ticket){0};
        saving = false;
    }
}

static void expect_value(int64_t found, int64_t expected)
{
    REQUIRE(found == expected, "found %jd, not %jd", (intmax_t)found, (intmax_t)expected);
    exact++;
}

static void download(struct actor *actor, unsigned index)
{
    int64_t found;
    OK(gputask_download_part(gpu, actor->buffers[index], 0, 1, &found));
    if (survived(wait_for(submit())))
        expect_value(found, *actor->values[index]);
}

static void leave(struct actor *actor)
{
    client_close(actor->client);
    arrive(actor);
}

/* Work queues behind the acquisition, which may end with its client. */
static void acquire(struct actor *actor, unsigned index)
{
    void *data;
    if (!survived(gputask_acquire(gpu, actor->buffers[index], GPUTASK_RW, &data)))
        return;
    expect_value(*(int64_t *)data, *actor->values[index]);
    *(int64_t *)data = ++*actor->values[index];
    unsigned to = below(BUFFERS);
    add(actor->buffers[to], actor->buffers[index], 1);
    *actor->values[to] = *actor->values[index] + 1;
    OK(gputask_submit(gpu, NULL));
    if (below(4) == 0)
        OK(gputask_cancel_all(gpu));
    if (below(8) == 0)
        leave(actor);
    else
        OK(gputask_release(gpu, actor->buffers[index]));
}

static void renew(struct actor *actor, unsigned index)
{
    OK(gputask_buffer_destroy(gpu, actor->buffers[index]));
    actor->buffers[index] = vector(GPUTASK_I64, COUNT, NULL);
    *actor->values[index] = 0;
}

START_TEST(buffers_are_exact_or_spoiled)
{
    seed[2] = (unsigned short)executor;
    for (int i = 0; i < CLIENTS; i++)
        arrive(&actors[i]);
    for (int step = 0; step < STEPS; step++) {
        struct actor *actor = &actors[below(CLIENTS)];
        unsigned choice = below(100);
        gpu = actor->client;
        snprintf(failure_context, sizeof failure_context, "step %d: ", step);
        if (choice < 65)
            submit_work(actor);
        else if (choice < 80)
            download(actor, below(BUFFERS));
        else if (choice < 90)
            acquire(actor, below(BUFFERS));
        else if (choice < 95)
            renew(actor, NAMED + below(BUFFERS - NAMED));
        else if (choice < 98)
            OK(gputask_cancel_all(gpu));
        else
            leave(actor);
    }
    ck_assert_uint_gt(exact, 0);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("upheaval");
    EACH_EXECUTOR(suite, buffers_are_exact_or_spoiled);
    return run_suite(suite, "[limits]\nmemory = 5M\n");
}
