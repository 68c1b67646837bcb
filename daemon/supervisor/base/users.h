/* What the supervisor knows of each user. A record lasts until the daemon exits. */
#ifndef SUPERVISOR_BASE_USERS_H
#define SUPERVISOR_BASE_USERS_H

#include "common/hash.h"
#include "daemon/supervisor/base/config.h"
#include "daemon/supervisor/base/log.h"

struct user {
    uid_t uid;
    char name[IDENTITY_MAX_NAME]; /* The uid in digits, if the user database lacks it. */
    /* Their processes get this. It is from the user database, or else a copy of `connected`. */
    struct identity identity;
    struct identity connected; /* Of their latest connection. */
    bool is_listed;            /* In the user database. */
    bool is_known;             /* That database has answered at least once. */
    struct lookup *lookup;     /* Set while that database is being asked. */
    uint64_t fresh_until_ns;   /* A slow answer is reused until then. */
    struct limits limits;
    uint64_t device_ns; /* Charged since the daemon started, on all devices. */
    struct log_budget log;
    size_t connections;    /* That the supervisor still has open. */
    size_t replies;        /* Of those, the ones that are slow to read their reply. */
    size_t registry_files; /* Descriptors in their named registries. */
    UT_hash_handle hh;     /* hh.next is the next user. */
};

struct users {
    const struct config *config;
    bool serves_others; /* It serves users other than the daemon's own. */
    struct user *first;
};

/* Finds or makes the record. `identity` is a peer's, now or as it was stored with a job. */
struct user *users_get(struct users *users, const struct identity *identity);
/* Likewise, for a user who may never have connected. */
struct user *users_get_by_uid(struct users *users, uid_t uid);
/* NULL if there is no record. */
struct user *users_find(const struct users *users, uid_t uid);
/* Reads the user database again, and applies the configuration. False if the database is slow: then
 * call again once `user->lookup` is NULL. */
bool users_refresh(const struct users *users, struct user *user);
void users_refresh_all(const struct users *users);
/* Applies the slow answers that have come, and says whether there were any. */
bool users_collect(const struct users *users);
bool users_await_answers(const struct users *users);
void users_free(struct users *users);

/* Whether the daemon serves this peer; or, after users_refresh(), still serves `user->identity`. */
bool users_allow(const struct users *users, const struct identity *identity, struct error *error);
/* Whether the user's limit allows a job with this timeout. 0 means no timeout. */
bool users_allow_time(const struct user *user, uint64_t timeout_ms, struct error *error);
bool users_is_admin(const struct users *users, const struct identity *identity);

#endif
