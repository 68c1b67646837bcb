#include "daemon/supervisor/users.h"

#include <stdio.h>
#include <unistd.h>

static void apply_config(const struct users *users, struct user *user)
{
    if (!user->is_listed)
        identity_copy(&user->identity, &user->connected);
    user->limits = config_limits(users->config, &user->identity, &user->connected);
}

void users_refresh(const struct users *users, struct user *user)
{
    user->is_listed = identity_look_up(&user->identity, user->uid, user->name);
    if (!user->is_listed)
        snprintf(user->name, sizeof user->name, "%u", user->uid);
    apply_config(users, user);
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
    users_refresh(users, user);
    HASH_ADD(hh, users->first, uid, sizeof user->uid, user);
    return user;
}

void users_free(struct users *users)
{
    struct user *user = users->first;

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
    const struct roster *allow = &users->config->allow;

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
