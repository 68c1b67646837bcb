/* What binary modules print reaches the client that ran them. */
#include <stdio.h>

#include "tests/library/fixture.h"

enum { ROUNDS = 40, EACH_ROUND = 12 };

static const char *const files[] = {"printing.ptx", "printing.fatbin"};

struct listener {
    gputask_client *client;
    gputask_module module;
    char text[2][1 << 13]; /* Standard output, and standard error. */
};

static void append(void *context, bool is_error, const char *text, size_t size)
{
    struct listener *listener = context;
    ck_assert_uint_lt(strlen(listener->text[is_error]) + size, sizeof *listener->text);
    strncat(listener->text[is_error], text, size);
}

static void listen_to(struct listener *listener, const char *file)
{
    char *path = path_in("GPUTASK_TEST_MODULES", file);
    *listener = (struct listener){.client = client_open((gputask_options){0})};
    OK(gputask_printer_set(gpu, append, listener));
    OK(gputask_module_open(gpu, path, NULL, &listener->module));
    free(path);
}

static void run_in(const struct listener *listener, const char *name, const gputask_arg *args,
                   size_t count)
{
    gputask_kernel found;
    gpu = listener->client;
    OK(gputask_kernel_get(gpu, listener->module, name, &found));
    OK(gputask_launch(gpu, found, gputask_threads(1, 1), args, count));
}

static void expect_said(const struct listener *listener, char letter, int count)
{
    char expected[sizeof *listener->text] = "";
    for (int n = 1; n <= count; n++)
        sprintf(expected + strlen(expected), "%c%d;", letter, n);
    ck_assert_str_eq(listener->text[false], expected);
    ck_assert_str_eq(listener->text[true], "");
}

START_TEST(clients_that_print_at_once_get_their_own_text)
{
    static struct listener listeners[COUNT_OF(files)];
    gputask_buffer counts[COUNT_OF(files)];
    gputask_ticket tickets[COUNT_OF(files)];
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        listen_to(&listeners[i], files[i]);
        counts[i] = cell(0);
    }
    for (int round = 1; round <= ROUNDS; round++) {
        for (size_t i = 0; i < COUNT_OF(files); i++) {
            for (int n = 0; n < EACH_ROUND; n++)
                run_in(&listeners[i], "say",
                       GPUTASK_ARGS(gputask_rw(counts[i]), gputask_i8((int8_t)('a' + i))));
            tickets[i] = submit();
        }
        for (size_t i = 0; i < COUNT_OF(files); i++) {
            OK(gputask_wait(listeners[i].client, tickets[i], -1));
            expect_said(&listeners[i], (char)('a' + i), round * EACH_ROUND);
        }
    }
}
END_TEST

START_TEST(each_pass_of_a_loop_prints)
{
    static struct listener listener;
    listen_to(&listener, "printing.fatbin");
    gputask_buffer count = cell(0), left = cell(5);
    OK(gputask_while_begin(gpu, left, 100, 0));
    run_in(&listener, "say", GPUTASK_ARGS(gputask_rw(count), gputask_i8('w')));
    LAUNCH(add, gputask_write(left), gputask_read(left), gputask_i64(-1));
    OK(gputask_loop_end(gpu));
    OK(gputask_sync(gpu));
    expect_said(&listener, 'w', 5);
}
END_TEST

START_TEST(a_failed_assertion_says_which)
{
    static struct listener listener;
    listen_to(&listener, "printing.fatbin");
    run_in(&listener, "insist", GPUTASK_ARGS(gputask_i32(41)));
    FAILS(gputask_sync(gpu), GPUTASK_FAULT, "assert");
    ck_assert_ptr_nonnull(strstr(listener.text[true], "printing.cu:"));
    ck_assert_ptr_nonnull(strstr(listener.text[true], "answer == 42"));
    expect_service();
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("printing");
    EACH_EXECUTOR(suite, clients_that_print_at_once_get_their_own_text, each_pass_of_a_loop_prints);
    ONCE(suite, a_failed_assertion_says_which);
    return run_suite(suite, "");
}
