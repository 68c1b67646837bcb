/* The mailbox by itself, since no call of the library decides which way a request travels. */
#include <check.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "proto/mailbox.h"

static struct mailbox mailbox;
static struct channel client, worker;

static void set_up(void)
{
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    channel_init(&client, ends[0], false);
    channel_init(&worker, ends[1], false);
    mailbox.watched = 1;
}

static void tear_down(void)
{
    channel_close(&client);
    channel_close(&worker);
}

/* The worker has received empty frames of types 1 and 2, and nothing else. */
static void expect_both_frames(void)
{
    const struct frame_header frames[] = {{0, 1}, {0, 2}};
    ck_assert_uint_eq(channel_untaken(&worker), sizeof frames);
    ck_assert(memcmp(worker.in.data + worker.in.start, frames, sizeof frames) == 0);
}

static void post(uint32_t type)
{
    channel_put(&client, type, NULL);
    ck_assert(mailbox_post(&mailbox, &client));
}

START_TEST(offer_waits_for_earlier_bytes)
{
    mailbox.watched = 0;
    channel_put(&client, 1, NULL);
    ck_assert_int_eq(mailbox_send(&mailbox, &client), CHANNEL_OK);
    mailbox.watched = 1;
    post(2);

    ck_assert_int_eq(mailbox_collect(&mailbox, &worker), CHANNEL_AGAIN);
    ck_assert(mailbox_socket_has_news(&mailbox, &worker));
    ck_assert_int_eq(mailbox_receive(&mailbox, &worker, MAILBOX_SIZE), CHANNEL_OK);
    expect_both_frames();
}
END_TEST

/* The first frame is taken in between, or not. The second goes by the mailbox, or by the socket. */
START_TEST(each_frame_arrives_once)
{
    post(1);
    if (_i & 1)
        ck_assert_int_eq(mailbox_collect(&mailbox, &worker), CHANNEL_OK);
    mailbox.watched = _i >> 1;
    channel_put(&client, 2, NULL);
    ck_assert_int_eq(mailbox_send(&mailbox, &client), CHANNEL_OK);
    ck_assert_int_eq(mailbox_has_offer(&mailbox), _i >> 1);

    ck_assert_int_eq(mailbox_receive(&mailbox, &worker, MAILBOX_SIZE), CHANNEL_OK);
    ck_assert_int_eq(mailbox_receive(&mailbox, &worker, MAILBOX_SIZE), CHANNEL_AGAIN);
    expect_both_frames();
}
END_TEST

START_TEST(offer_outlasts_its_sender)
{
    post(1);
    post(2);
    channel_close(&client);
    ck_assert_int_eq(mailbox_receive(&mailbox, &worker, MAILBOX_SIZE), CHANNEL_OK);
    ck_assert_int_eq(mailbox_receive(&mailbox, &worker, MAILBOX_SIZE), CHANNEL_CLOSED);
    expect_both_frames();
}
END_TEST

START_TEST(offer_past_the_mailbox_is_ignored)
{
    mailbox.offer = MAILBOX_SIZE + 1;
    ck_assert_int_eq(mailbox_collect(&mailbox, &worker), CHANNEL_AGAIN);
}
END_TEST

enum { FRAMES = 300000 };

/* Mostly a few frames at a time, and now and then more than the mailbox holds. */
static void *send_frames(void *unused)
{
    unsigned seed = 1;

    for (uint32_t next = 0; next < FRAMES;) {
        for (int left = rand_r(&seed) % 2000 ? 1 + rand_r(&seed) % 3 : MAILBOX_SIZE / 6;
             left > 0 && next < FRAMES; left--)
            channel_put(&client, next++, NULL);
        while (mailbox_send(&mailbox, &client) == CHANNEL_AGAIN)
            sched_yield();
    }
    return unused;
}

/* A receiver that has stopped watching sleeps on its socket, so an offer left behind would hang. */
START_TEST(frames_keep_their_order_while_the_receiver_comes_and_goes)
{
    struct frame_header header;
    pthread_t sender;
    uint32_t next = 0;

    ck_assert_int_eq(pthread_create(&sender, NULL, send_frames, NULL), 0);
    for (unsigned round = 0; next < FRAMES; round++) {
        mailbox.watched = round % 64 > 0;
        if (round % 64 == 0 && mailbox_collect(&mailbox, &worker) != CHANNEL_OK)
            poll(&(struct pollfd){worker.fd, POLLIN, 0}, 1, -1);
        if (mailbox_has_offer(&mailbox) || mailbox_socket_has_news(&mailbox, &worker))
            mailbox_receive(&mailbox, &worker, MAILBOX_SIZE);
        for (; channel_peek(&worker, &header); channel_take(&worker, &header))
            if (header.type != next++)
                ck_abort_msg("frame %u came in place of %u", header.type, next - 1);
    }
    pthread_join(sender, NULL);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("mailbox");
    TCase *tests = tcase_create("mailbox");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, offer_waits_for_earlier_bytes);
    tcase_add_loop_test(tests, each_frame_arrives_once, 0, 4);
    tcase_add_test(tests, offer_outlasts_its_sender);
    tcase_add_test(tests, offer_past_the_mailbox_is_ignored);
    tcase_add_test(tests, frames_keep_their_order_while_the_receiver_comes_and_goes);
    tcase_set_timeout(tests, 60);
    suite_add_tcase(suite, tests);

    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed != 0;
}
