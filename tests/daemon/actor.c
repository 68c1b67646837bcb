/* A client of the real library that does as it is told: actor UID DEVICE shared|isolated.
 *
 * It answers its connect, and then each line of its input, with "ok NUMBER" or "status: message".
 * It changes its user itself, so that user need not be able to reach the build. */
#include <err.h>
#include <gputask.h>
#include <grp.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { MAX_WORDS = 4, MAX_BUFFERS = 64, MAX_CLIENTS = 16, DEPTH = 16 };

/* With 0 for `ms` it writes to a wild address. */
static const char source[] = "extern \"C\" __global__ void linger(long long *out, unsigned ms)\n"
                             "{\n"
                             "    if (ms == 0)\n"
                             "        *(volatile int *)(8ull + ms) = 1;\n"
                             "#ifdef __CUDA_ARCH__\n"
                             "    unsigned long long start, now;\n"
                             "    asm volatile(\"mov.u64 %0, %%globaltimer;\" : \"=l\"(start));\n"
                             "    do\n"
                             "        asm volatile(\"mov.u64 %0, %%globaltimer;\" : \"=l\"(now));\n"
                             "    while (now - start < ms * 1000000ull);\n"
                             "#else\n"
                             "    while (ms--)\n"
                             "        __nanosleep(1000000);\n"
                             "#endif\n"
                             "    ++*out;\n"
                             "}\n";

struct client {
    gputask_client *gpu;
    gputask_kernel linger;
    gputask_buffer cell;
    gputask_ticket tickets[DEPTH];
};

static gputask_options options = {.size = sizeof options};
static struct client clients[MAX_CLIENTS];
static gputask_buffer taken[MAX_BUFFERS];
static int64_t taken_count, result;
static bool has_failed;

static bool check(const struct client *client, gputask_status status)
{
    if (status != GPUTASK_OK && !has_failed) {
        printf("%s: %s\n", gputask_status_name(status), gputask_error(client->gpu));
        has_failed = true;
    }
    return !has_failed;
}

#define CALL(client, name, ...) check(client, gputask_##name((client)->gpu, ##__VA_ARGS__))

static int64_t number(const char *word)
{
    return strtoll(word, NULL, 10);
}

static bool connect_client(struct client *client)
{
    return client->gpu || check(client, gputask_connect(&options, &client->gpu));
}

static bool prepare(struct client *client)
{
    gputask_module module;

    return client->cell.id ||
           (connect_client(client) &&
            CALL(client, module_create, "actor.cu", source, strlen(source), NULL, &module) &&
            CALL(client, kernel_get, module, "linger", &client->linger) &&
            CALL(client, buffer_create, GPUTASK_I64, 0, NULL, &client->cell));
}

static bool launch(const struct client *client, gputask_buffer buffer, int64_t ms)
{
    return CALL(client, launch, client->linger, gputask_threads(1, 1),
                GPUTASK_ARGS(gputask_rw(buffer), gputask_u32((uint32_t)ms)));
}

static bool read_first(const struct client *client, gputask_buffer buffer)
{
    return CALL(client, download_part, buffer, 0, 1, &result) && CALL(client, sync);
}

/* NAME VALUE MIB */
static bool put(struct client *client, char **words)
{
    uint64_t count = (uint64_t)number(words[2]) << 17;
    int64_t value = number(words[1]);
    gputask_buffer buffer;

    return CALL(client, named_create, words[0], GPUTASK_I64, 1, &count, NULL, true, &buffer) &&
           CALL(client, fill, buffer, &value) && read_first(client, buffer) &&
           CALL(client, buffer_destroy, buffer);
}

/* NAME MIB. It is never written. */
static bool make(struct client *client, char **words)
{
    uint64_t count = (uint64_t)number(words[1]) << 17;
    gputask_buffer buffer;

    return CALL(client, named_create, words[0], GPUTASK_I64, 1, &count, NULL, false, &buffer);
}

/* NAME FIRST MIB. Its elements count up. */
static bool count_up(struct client *client, char **words)
{
    uint64_t count = (uint64_t)number(words[2]) << 17;
    int64_t *values = malloc(count * sizeof *values);
    gputask_buffer buffer;

    for (uint64_t i = 0; i < count; i++)
        values[i] = number(words[1]) + (int64_t)i;
    bool ok = CALL(client, named_create, words[0], GPUTASK_I64, 1, &count, values, false, &buffer);
    free(values);
    return ok;
}

/* NAME. Gives the first element if all count up from there, else -1. */
static bool verify(struct client *client, char **words)
{
    gputask_buffer buffer;
    gputask_layout layout;
    void *data;

    if (!CALL(client, named_open, words[0], &buffer) ||
        !CALL(client, buffer_layout, buffer, &layout) ||
        !CALL(client, acquire, buffer, GPUTASK_READ, &data))
        return false;
    const int64_t *values = data;
    result = values[0];
    for (uint64_t i = 0; i < layout.elements; i++)
        if (values[i] != values[0] + (int64_t)i)
            result = -1;
    return CALL(client, release, buffer);
}

static void count_one(void *context, const char *name, const gputask_layout *layout)
{
    (void)context, (void)name, (void)layout;
    result++;
}

static bool list(struct client *client, char **words)
{
    (void)words;
    return CALL(client, named_list, count_one, NULL);
}

/* NAME */
static bool get(struct client *client, char **words)
{
    gputask_buffer buffer;

    return CALL(client, named_open, words[0], &buffer) && read_first(client, buffer) &&
           CALL(client, buffer_destroy, buffer);
}

/* NAME */
static bool hold(struct client *client, char **words)
{
    gputask_buffer buffer;
    void *data;

    return CALL(client, named_open, words[0], &buffer) &&
           CALL(client, acquire, buffer, GPUTASK_READ, &data);
}

/* NAME */
static bool remove_named(struct client *client, char **words)
{
    return CALL(client, named_remove, words[0]);
}

/* MIB. A buffer of its own, which holds its number. */
static bool take(struct client *client, char **words)
{
    uint64_t count = (uint64_t)number(words[0]) << 17;
    gputask_buffer *buffer = &taken[taken_count++];

    return CALL(client, buffer_create, GPUTASK_I64, 1, &count, buffer) &&
           CALL(client, fill, *buffer, &taken_count) && CALL(client, sync);
}

/* NUMBER */
static bool recall(struct client *client, char **words)
{
    return read_first(client, taken[number(words[0]) - 1]);
}

/* MS [NAME] */
static bool linger(struct client *client, char **words)
{
    if (!prepare(client))
        return false;

    gputask_buffer buffer = client->cell;
    return (!words[1] || CALL(client, named_open, words[1], &buffer)) &&
           launch(client, buffer, number(words[0])) && read_first(client, buffer);
}

/* CLIENTS MS. Keeps each busy until more input comes, and counts the kernels done by then. */
static bool churn(struct client *first, char **words)
{
    int64_t count = number(words[0]);
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};

    for (int64_t turn = 0; poll(&input, 1, 0) == 0; turn++) {
        struct client *client = &first[turn % count];
        gputask_ticket *ticket = &client->tickets[turn / count % DEPTH];

        if (!prepare(client) || (ticket->id && !CALL(client, wait, *ticket, GPUTASK_FOREVER)) ||
            !launch(client, client->cell, number(words[1])) || !CALL(client, submit, ticket))
            return false;
        result += turn >= count * DEPTH;
    }
    for (struct client *client = first; client < first + count; client++) {
        for (gputask_ticket *ticket = client->tickets; ticket < client->tickets + DEPTH; ticket++) {
            if (ticket->id && !CALL(client, wait, *ticket, GPUTASK_FOREVER))
                return false;
            ticket->id = 0;
        }
    }
    return true;
}

static bool idle(struct client *client, char **words)
{
    (void)client, (void)words;
    return true;
}

static const struct {
    const char *name;
    bool (*run)(struct client *client, char **words);
} commands[] = {
    {"put", put},   {"get", get},       {"hold", hold},      {"remove", remove_named},
    {"take", take}, {"recall", recall}, {"linger", linger},  {"churn", churn},
    {"idle", idle}, {"make", make},     {"count", count_up}, {"verify", verify},
    {"list", list},
};

static bool obey(char *line)
{
    char *words[MAX_WORDS], *name = strtok(line, " \n");

    for (int i = 0; i < MAX_WORDS; i++)
        words[i] = strtok(NULL, " \n");
    has_failed = false;
    result = 0;
    for (size_t i = 0; name && i < sizeof commands / sizeof *commands; i++)
        if (strcmp(name, commands[i].name) == 0)
            return commands[i].run(clients, words);
    errx(EXIT_FAILURE, "no such command");
}

int main(int argc, char **argv)
{
    char line[256];

    if (argc != 4)
        errx(EXIT_FAILURE, "wrong arguments");
    uid_t uid = (uid_t)number(argv[1]);
    /* The leak checker has to trace it. */
    if (uid != geteuid() && (setgroups(0, NULL) < 0 || setgid(uid) < 0 || setuid(uid) < 0 ||
                             prctl(PR_SET_DUMPABLE, 1) < 0))
        err(EXIT_FAILURE, "cannot become uid %u", uid);
    options.device = argv[2];
    options.flags = strcmp(argv[3], "isolated") == 0 ? GPUTASK_ISOLATED : 0;

    setlinebuf(stdout);
    setvbuf(stdin, NULL, _IONBF, 0);
    if (connect_client(clients)) {
        printf("ok %s\n", gputask_device(clients->gpu));
        while (fgets(line, sizeof line, stdin))
            if (obey(line))
                printf("ok %" PRId64 "\n", result);
    }
    for (int i = 0; i < MAX_CLIENTS; i++)
        gputask_disconnect(clients[i].gpu);
    return EXIT_SUCCESS;
}
