/* Transfers at the sizes where their way changes, and the threads that help to copy large ones. */
#include <dirent.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/library/fixture.h"

enum { LONGEST = 9 * MIB, MARGIN = 64, UNTOUCHED = 0xee };

static int cpus = 8;

/* The library finds this in place of glibc's, so that it has helpers on a small machine too. */
int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *set)
{
    (void)pid;
    CPU_ZERO_S(size, set);
    for (int i = 0; i < cpus; i++)
        CPU_SET_S(i, size, set);
    return 0;
}

static unsigned char *pattern(size_t size, unsigned seed)
{
    unsigned char *bytes = allocate(size, 1);

    for (size_t i = 0; i < size; i++)
        bytes[i] = (unsigned char)(((uint32_t)i + seed) * 2654435761U >> 24);
    return bytes;
}

static void expect_untouched(const unsigned char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        REQUIRE(bytes[i] == UNTOUCHED, "byte %zu was written", i);
}

/* The buffer's part, the source and the destination each have another alignment. */
START_TEST(every_size_arrives_whole)
{
    static const size_t edges[] = {2, 16, 8 * KIB, 32 * KIB, 128 * KIB, 512 * KIB, 4 * MIB};
    unsigned char *sent = pattern(LONGEST, 1), *received = allocate(LONGEST, 1);
    gputask_buffer x = vector(GPUTASK_U8, LONGEST, NULL);

    for (size_t i = 0; i < 3 * COUNT_OF(edges); i++) {
        size_t size = edges[i / 3] + i % 3 - 1, first = i * 5 % 16;
        memset(received, UNTOUCHED, size + 2 * MARGIN + i);
        OK(gputask_upload_part(gpu, x, first, size, sent + 3 * i));
        OK(gputask_download_part(gpu, x, first, size, received + MARGIN + i));
        OK(gputask_sync(gpu));
        REQUIRE(memcmp(sent + 3 * i, received + MARGIN + i, size) == 0, "%zu bytes differ", size);
        expect_untouched(received, MARGIN + i);
        expect_untouched(received + MARGIN + i + size, MARGIN);
    }
    free(sent);
    free(received);
}
END_TEST

/* As Python reads: the download is a batch of its own, right behind the work. */
START_TEST(small_requests_never_see_stale_data)
{
    gputask_buffer x = cell(0), y = cell(0);

    for (int64_t i = 1; i <= 2000; i++) {
        int64_t found[2] = {0};
        OK(gputask_upload(gpu, x, &i));
        OK(gputask_upload(gpu, y, &(int64_t){-i}));
        increment(x);
        gputask_ticket work = submit();
        OK(gputask_download(gpu, x, &found[0]));
        if (i % 2)
            OK(gputask_download(gpu, y, &found[1]));
        OK(wait_for(submit()));
        REQUIRE(found[0] == i + 1 && found[1] == i % 2 * -i, "request %d is wrong", (int)i);
        OK(wait_for(work));
    }
}
END_TEST

START_TEST(failed_download_leaves_its_memory_alone)
{
    unsigned char *received = memset(allocate(LONGEST, 1), UNTOUCHED, LONGEST);
    gputask_buffer x = vector(GPUTASK_U8, LONGEST, NULL);

    FAILS(gputask_upload(gpu, x, NULL), GPUTASK_INVALID, "NULL");
    OK(gputask_download(gpu, x, received));
    FAILS(gputask_sync(gpu), GPUTASK_INVALID, "NULL");
    expect_untouched(received, LONGEST);
    free(received);
}
END_TEST

/* Counts them, and checks that they block signals. */
static int helpers(void)
{
    DIR *threads = opendir("/proc/self/task");
    int count = 0;

    REQUIRE(threads, "cannot list the threads");
    for (const struct dirent *entry; (entry = readdir(threads));) {
        char path[300], text[4096] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/status", entry->d_name);
        FILE *file = fopen(path, "re");
        if (file && fread(text, 1, sizeof text - 1, file) > 0 && strstr(text, "gputask-copy")) {
            unsigned long long blocked = strtoull(strstr(text, "SigBlk:") + 7, NULL, 16);
            REQUIRE(blocked >> (SIGINT - 1) & blocked >> (SIGALRM - 1) & 1, "it takes signals");
            count++;
        }
        if (file)
            fclose(file);
    }
    closedir(threads);
    return count;
}

static void round_trip(int seed)
{
    unsigned char *sent = pattern(LONGEST, (unsigned)seed), *received = allocate(LONGEST, 1);
    gputask_buffer x = vector(GPUTASK_U8, LONGEST, sent);

    read_all(x, received);
    REQUIRE(memcmp(sent, received, LONGEST) == 0, "the data differs");
    OK(gputask_buffer_destroy(gpu, x));
    free(sent);
    free(received);
}

static void round_trip_in_child(int seed)
{
    child_ready();
    round_trip(seed);
}

START_TEST(helpers_come_and_go)
{
    ck_assert_int_eq(read_i64(cell(3)), 3);
    ck_assert_int_eq(helpers(), 0);
    round_trip(1);
    ck_assert_int_eq(helpers(), 3);

    pid_t child = child_start(round_trip_in_child, 2);
    EVENTUALLY(helpers() == 0);
    round_trip(3);
    child_join(child);
    close_clients();
    EVENTUALLY(helpers() == 0);

    cpus = 3;
    client_open((gputask_options){0});
    round_trip(4);
    ck_assert_int_eq(helpers(), 0);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("transfers");
    ONCE(suite, every_size_arrives_whole, small_requests_never_see_stale_data,
         failed_download_leaves_its_memory_alone, helpers_come_and_go);
    return run_suite(suite, "");
}
