/* A process's user and groups, and the users and groups that the configuration names. */
#ifndef SUPERVISOR_BASE_IDENTITY_H
#define SUPERVISOR_BASE_IDENTITY_H

#include <stdbool.h>
#include <sys/types.h>

#include "common/must.h"

enum { IDENTITY_MAX_NAME = 256 };

struct identity {
    uid_t uid;
    gid_t gid;
    VECTOR(gid_t) groups;
};

/* A user or a group. */
struct principal {
    bool is_group;
    id_t id; /* -1, which is nobody's, if the name is unknown. */
};

typedef VECTOR(struct principal) principals;

/* The credentials with which the other end of a socket connected. Free them on failure too. */
bool identity_of_peer(struct identity *identity, int socket);
/* False, with nothing changed, if the user database lacks the uid. */
bool identity_look_up(struct identity *identity, uid_t uid, char name[IDENTITY_MAX_NAME]);
void identity_copy(struct identity *to, const struct identity *from);
void identity_free(struct identity *identity);

/* `name` may be a number. */
struct principal principal_look_up(const char *name, bool is_group);
bool identity_is(const struct identity *identity, struct principal principal);
bool identity_is_among(const struct identity *identity, const principals *list);

#endif
