/* A module as the host compiler would make it. Each kernel takes the address of some counters. */
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/device/headers/gputask/abi.h"

static _Atomic uint32_t *counters(const unsigned char *values)
{
    _Atomic uint32_t *address;

    memcpy(&address, values, sizeof address);
    return address;
}

static void count(struct gputask_place *place, const unsigned char *values)
{
    counters(values)[place->block.x]++;
}

/* Every block waits until counter 0 shows that all have begun, and the host has set counter 1. */
static void meet(struct gputask_place *place, const unsigned char *values)
{
    counters(values)[0]++;
    while (counters(values)[0] < place->grid_size.x || !counters(values)[1])
        sched_yield();
}

static void note_thread(struct gputask_place *place, const unsigned char *values)
{
    counters(values)[2 * place->block.x]++;
    counters(values)[2 * place->block.x + 1] = (uint32_t)gettid();
    usleep(1000);
}

static void take_number(struct gputask_place *place, const unsigned char *values)
{
    static _Atomic uint32_t taken;

    counters(values)[place->block.x] = ++taken;
}

static void give_up(struct gputask_place *place, const unsigned char *values)
{
    (void)place, (void)values;
    abort();
}

static void recurse(struct gputask_place *place, const unsigned char *values)
{
    if (counters(values)[1] == 0)
        recurse(place, values);
    counters(values)[0]++;
}

static const unsigned one_address[] = {sizeof(void *)};

static const struct gputask_entry entries[] = {
    {"count", count, 1, one_address},
    {"meet", meet, 1, one_address},
    {"note_thread", note_thread, 1, one_address},
    {"take_number", take_number, 1, one_address},
    {"give_up", give_up, 1, one_address},
    {"recurse", recurse, 1, one_address},
    {0},
};

struct gputask_exports gputask_exported = {.entries = entries};
