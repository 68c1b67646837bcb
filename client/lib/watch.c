/* The descriptor that event loops poll. */
#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "client/lib/requests.h"

/* The socket is almost always writable. So watching for EPOLLOUT is also a way to make the
 * descriptor ready when the library has already read something that the caller should collect. */
static void set_events(gputask_client *client, bool may_quieten)
{
    if (client->epoll < 0)
        return;

    bool has_news = !TAILQ_EMPTY(&client->completed) ||
                    (client->unmet_need != NEED_NOTHING && can_begin(client, client->unmet_need));
    struct epoll_event event = {.events = EPOLLIN | (client->congested || has_news ? EPOLLOUT : 0)};
    if (event.events == client->epoll_events || (event.events == EPOLLIN && !may_quieten))
        return;
    epoll_ctl(client->epoll, EPOLL_CTL_MOD, client->channel.fd, &event);
    client->epoll_events = event.events;
}

/* It stays ready until a call has nothing for its caller. Otherwise each wait of a program that
 * seldom sleeps would cost two system calls. */
void watch_update(gputask_client *client)
{
    set_events(client, false);
}

void watch_quieten(gputask_client *client)
{
    set_events(client, true);
}

static bool watch_socket(gputask_client *client, int epoll)
{
    struct epoll_event event = {.events = EPOLLIN};

    if (epoll < 0 || epoll_ctl(epoll, EPOLL_CTL_ADD, client->channel.fd, &event) < 0)
        return error_set(&client->error, GPUTASK_NO_MEMORY, "cannot make a descriptor to poll: %s",
                         strerror(errno));
    client->epoll = epoll;
    client->epoll_events = event.events;
    watch_update(client);
    return true;
}

bool watch_replace(gputask_client *client, int old_socket)
{
    if (client->epoll < 0)
        return true;
    epoll_ctl(client->epoll, EPOLL_CTL_DEL, old_socket, NULL);
    return watch_socket(client, client->epoll);
}

static void watch_create(gputask_client *client)
{
    int epoll = epoll_create1(EPOLL_CLOEXEC);

    if (!watch_socket(client, epoll) && epoll >= 0)
        close(epoll);
}

int gputask_fd(const gputask_client *client)
{
    if (!client || client->channel.fd < 0)
        return -1;
    /* Made on first use, so that other programs pay nothing for it. */
    if (client->epoll < 0)
        watch_create((gputask_client *)client);
    return client->epoll;
}
