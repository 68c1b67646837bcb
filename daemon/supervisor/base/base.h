/* What the rest of the supervisor stands on: the configuration, users, devices, child processes,
 * sockets and the log. Nothing here knows about workers, memory accounting or jobs. */
#ifndef SUPERVISOR_BASE_BASE_H
#define SUPERVISOR_BASE_BASE_H

#include <jansson.h>
#include <pthread.h>

#include "daemon/supervisor/base/connection.h"
#include "daemon/supervisor/base/devices.h"
#include "daemon/supervisor/base/endpoint.h"

/* The daemon's settings and event loop, which every layer uses. */
struct server {
    struct config config;
    struct program worker_program;
    struct devices devices;
    struct endpoint endpoint;
    struct users users;
    uv_loop_t loop;
    bool stopping;
};

/* A callback for a timer that only has to wake the loop. The review that runs before the loop next
 * sleeps does the work: see supervisor.c. */
static inline void wake_loop(uv_timer_t *timer)
{
    (void)timer;
}

/* background.c */

enum { BACKGROUND_POLL_MS = 10 };

struct background {
    pthread_t thread;
    bool is_running;
    struct timespec wait_until;
};

void background_start(struct background *call, void *(*work)(void *), void *argument);
/* Waits for the call to end only during its first few milliseconds. */
bool background_has_ended(struct background *call);
/* Before the daemon exits: lets background_has_ended() wait until half a second from now. */
void background_allow_last_wait(struct background *call);

/* descriptors.c */

/* Whether a worker's descriptor is memory: a memfd for the host, or a device for a GPU. No other
 * kind is kept, because closing it can block for ever, here and in each child that we fork. */
bool is_memory(int fd);
/* Use this for a worker's descriptor, since closing it can wait for a driver or a file system. */
void close_in_background(uv_loop_t *loop, int fd);

/* folder.c */

/* The folder for a `part` of the state, such as "queue". `state` is empty for a private daemon that
 * was given none, and its folders are then named after its socket. The caller frees the result. */
char *folder_choose(const char *state, const char *socket, const char *part);
/* Whether `path` still names that open file. A link in its last part is not followed. */
bool file_is_at(int fd, const char *path);

/* Makes a folder and its parents, durably. Succeeds if it exists, and sets errno on failure. */
bool folder_make(const char *folder, mode_t mode);

/* trust.c */

/* Whether only we can change the folder's contents, or the link that leads to it. One that does not
 * exist yet passes. Its parents are not checked. */
bool directory_is_ours(const char *path, struct error *error);

/* Whether only root can change each folder and link on the absolute `path`. A sticky folder such as
 * /tmp is safe if our entry in it is root's, so a missing entry is made at once, before someone
 * else makes it. `purpose` is for the message. */
bool path_is_roots(const char *path, const char *purpose, struct error *error);

/* json.c */

/* Makes a JSON string. If the text is not UTF-8, each byte beyond ASCII becomes '?'. */
json_t *text_value(const char *text);

#endif
