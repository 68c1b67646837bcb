#include "daemon/supervisor/base/users.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/util.h"
#include "daemon/supervisor/base/base.h"

enum { FRESH_NS = 1000000000 };

struct lookup {
    struct background call;
    uid_t uid;
    bool is_listed;
    struct identity identity;
    char name[IDENTITY_MAX_NAME];
};

static void apply_config(const struct users *users, struct user *user)
{
    if (!user->is_listed)
        identity_copy(&user->identity, &user->connected);
    user->limits = config_limits(users->config, &user->identity, &user->connected);
}

static void *look_up(void *argument)
{
    struct lookup *lookup = argument;

    lookup->is_listed = identity_look_up(&lookup->identity, lookup->uid, lookup->name);
    return NULL;
}

static void start_lookup(struct user *user)
{
    if (user->lookup)
        return;
    user->lookup = must(calloc(1, sizeof *user->lookup));
    user->lookup->uid = user->uid;
    background_start(&user->lookup->call, look_up, user->lookup);
}

/* Applies the lookup's result. Returns false if it is still running. */
static bool end_lookup(const struct users *users, struct user *user)
{
    struct lookup *lookup = user->lookup;

    if (!background_has_ended(&lookup->call))
        return false;
    user->is_known = true;
    user->is_listed = lookup->is_listed;
    if (user->is_listed) {
        identity_copy(&user->identity, &lookup->identity);
        memcpy(user->name, lookup->name, sizeof user->name);
    } else {
        snprintf(user->name, sizeof user->name, "%u", user->uid);
    }
    apply_config(users, user);
    identity_free(&lookup->identity);
    free(lookup);
    user->lookup = NULL;
    return true;
}

bool users_refresh(const struct users *users, struct user *user)
{
    if (user->lookup)
        return false;
    if (now_ns() < user->fresh_until_ns)
        return true;
    start_lookup(user);
    return end_lookup(users, user);
}

void users_refresh_all(const struct users *users)
{
    for (struct user *user = users->first; user; user = user->hh.next) {
        apply_config(users, user);
        start_lookup(user);
    }
    users_collect(users);
}

bool users_collect(const struct users *users)
{
    bool has_news = false;

    for (struct user *user = users->first; user; user = user->hh.next) {
        if (user->lookup && end_lookup(users, user)) {
            user->fresh_until_ns = now_ns() + FRESH_NS;
            has_news = true;
        }
    }
    return has_news;
}

bool users_await_answers(const struct users *users)
{
    const struct user *user = users->first;

    while (user && !user->lookup)
        user = user->hh.next;
    return user;
}

struct user *users_find(const struct users *users, uid_t uid)
{
    struct user *user;

    HASH_FIND(hh, users->first, &uid, sizeof uid, user);
    return user;
}

struct user *users_get(struct users *users, const struct identity *identity)
{
    struct user *user = users_find(users, identity->uid);

    if (user) {
        identity_copy(&user->connected, identity);
        apply_config(users, user);
        return user;
    }
    user = must(calloc(1, sizeof *user));
    user->uid = identity->uid;
    identity_copy(&user->connected, identity);
    snprintf(user->name, sizeof user->name, "%u", user->uid);
    apply_config(users, user);
    users_refresh(users, user);
    HASH_ADD(hh, users->first, uid, sizeof user->uid, user);
    return user;
}

struct user *users_get_by_uid(struct users *users, uid_t uid)
{
    struct user *user = users_find(users, uid);

    return user ? user : users_get(users, &(struct identity){.uid = uid, .gid = (gid_t)-1});
}

void users_free(struct users *users)
{
    struct user *user = users->first;

    for (struct user *each = user; each; each = each->hh.next)
        if (each->lookup)
            background_allow_last_wait(&each->lookup->call);
    users_collect(users);
    HASH_CLEAR(hh, users->first);
    while (user) {
        struct user *next = user->hh.next;
        identity_free(&user->identity);
        identity_free(&user->connected);
        free(user);
        user = next;
    }
}

bool users_allow_time(const struct user *user, uint64_t timeout_ms, struct error *error)
{
    return timeout_ms <= user->limits.time_ms ||
           error_set(error, GPUTASK_LIMIT,
                     "the job asks for a timeout of %.10g s, past your time limit of %.10g s; ask "
                     "for less, or ask an administrator to raise `time`",
                     (double)timeout_ms / 1e3, (double)user->limits.time_ms / 1e3);
}

bool users_is_admin(const struct users *users, const struct identity *identity)
{
    return identity->uid == 0 || identity->uid == geteuid() ||
           identity_is_among(identity, &users->config->admins.members);
}

bool users_allow(const struct users *users, const struct identity *identity, struct error *error)
{
    const struct name_list *allow = &users->config->allow;

    if (identity->uid == geteuid())
        return true;
    if (!users->serves_others)
        return error_set(error, GPUTASK_DENIED,
                         "this daemon serves only uid %u, and you are uid %u", geteuid(),
                         identity->uid);
    return !*allow->text || identity_is_among(identity, &allow->members) ||
           users_is_admin(users, identity) ||
           error_set(error, GPUTASK_DENIED,
                     "uid %u is not allowed to use this daemon (allow = %s); ask an administrator, "
                     "and log in again after joining a group",
                     identity->uid, allow->text);
}
