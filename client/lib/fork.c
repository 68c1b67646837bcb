#include "client/lib/fork.h"

#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static bool handlers_installed;
static LIST_HEAD(, gputask_client) clients;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static void close_descriptor(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* Frees no memory: another thread may have been in the middle of a call. */
static void in_child(void)
{
    gputask_client *client;

    LIST_FOREACH (client, &clients, in_process) {
        client->state = CLIENT_FORKED;
        close_descriptor(&client->epoll);
        close_descriptor(&client->channel.fd);
        while (client->channel.descriptors_in_count > 0)
            close(channel_take_descriptor(&client->channel));
    }
    unlock();
}

static void install_handlers(void)
{
    handlers_installed = pthread_atfork(lock, unlock, in_child) == 0;
}

bool fork_register(gputask_client *client)
{
    pthread_once(&once, install_handlers);
    lock();
    LIST_INSERT_HEAD(&clients, client, in_process);
    unlock();
    return handlers_installed || error_no_memory(&client->error);
}

void fork_unregister(gputask_client *client)
{
    lock();
    LIST_REMOVE(client, in_process);
    close_descriptor(&client->epoll);
    channel_close(&client->channel);
    unlock();
}
