#include "daemon/supervisor/reload.h"

#include <stdlib.h>

struct reading {
    struct background call;
    char *path; /* Or NULL. */
    bool ok;
    struct config config;
    struct error error;
};

static void *read_config(void *argument)
{
    struct reading *reading = argument;

    reading->ok = config_load(&reading->config, reading->path, &reading->error);
    return NULL;
}

static void free_reading(struct reload *reload)
{
    if (reload->reading->ok)
        config_free(&reload->reading->config);
    free(reload->reading->path);
    free(reload->reading);
    reload->reading = NULL;
}

/* Leaves the old configuration in `config`. */
static void adopt(struct worker_pool *pool, struct config *config)
{
    struct server *server = pool->server;
    struct config old = server->config;

    memcpy(config->socket, old.socket, sizeof config->socket);
    memcpy(config->state, old.state, sizeof config->state);
    memcpy(config->devices, old.devices, sizeof config->devices);
    server->config = *config;
    *config = old;
    users_refresh_all(&server->users);
    workers_apply_limits(pool);
    log_line("reloaded the configuration; socket, state and devices change only at a restart");
}

void reload_review(struct reload *reload)
{
    while (reload->reading || reload->is_wanted) {
        if (!reload->reading) {
            reload->is_wanted = false;
            reload->reading = must(calloc(1, sizeof *reload->reading));
            if (reload->path)
                reload->reading->path = must(strdup(reload->path));
            background_start(&reload->reading->call, read_config, reload->reading);
        }
        if (!background_has_ended(&reload->reading->call))
            return;
        if (reload->reading->ok)
            adopt(reload->pool, &reload->reading->config);
        else
            log_at(LOG_ERR, "keeping the old limits: %s", reload->reading->error.text);
        free_reading(reload);
    }
}

void reload_abandon(struct reload *reload)
{
    if (!reload->reading)
        return;
    background_allow_last_wait(&reload->reading->call);
    if (background_has_ended(&reload->reading->call))
        free_reading(reload);
}
