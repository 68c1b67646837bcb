#include "daemon/supervisor/base/identity.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/socket.h"

enum { USUAL_GROUPS = 32, MAX_ENTRY_BYTES = 64 << 10 };

bool identity_of_peer(struct identity *identity, int socket)
{
    struct ucred peer = socket_peer(socket);
    socklen_t size = USUAL_GROUPS * sizeof(gid_t);
    int result;

    *identity = (struct identity){.uid = peer.uid, .gid = peer.gid};
    do {
        VECTOR_RESERVE(&identity->groups, size / sizeof(gid_t));
        result = getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, identity->groups.items, &size);
    } while (result < 0 && errno == ERANGE);
    if (result == 0)
        identity->groups.count = size / sizeof(gid_t);
    return peer.uid != (uid_t)-1;
}

bool identity_look_up(struct identity *identity, uid_t uid, char name[IDENTITY_MAX_NAME])
{
    char texts[MAX_ENTRY_BYTES];
    struct passwd stored, *entry;
    int count = USUAL_GROUPS;

    if (getpwuid_r(uid, &stored, texts, sizeof texts, &entry) != 0 || !entry)
        return false;
    snprintf(name, IDENTITY_MAX_NAME, "%s", entry->pw_name);
    identity->uid = uid;
    identity->gid = entry->pw_gid;
    for (;;) {
        int room = count;

        VECTOR_RESERVE(&identity->groups, (size_t)room);
        if (getgrouplist(name, identity->gid, identity->groups.items, &count) >= 0)
            break;
        if (count <= room)
            out_of_memory();
    }
    identity->groups.count = (size_t)count;
    return true;
}

void identity_copy(struct identity *to, const struct identity *from)
{
    if (to == from)
        return;
    to->uid = from->uid;
    to->gid = from->gid;
    to->groups.count = 0;
    for (size_t i = 0; i < from->groups.count; i++)
        VECTOR_PUSH(&to->groups, from->groups.items[i]);
}

void identity_free(struct identity *identity)
{
    free(identity->groups.items);
}

struct principal principal_look_up(const char *name, bool is_group)
{
    struct principal principal = {is_group, (id_t)-1};

    if (*name && !name[strspn(name, "0123456789")]) {
        unsigned long long number = strtoull(name, NULL, 10);
        if (number < principal.id)
            principal.id = (id_t)number;
    } else if (is_group) {
        const struct group *entry = getgrnam(name);
        if (entry)
            principal.id = entry->gr_gid;
    } else {
        const struct passwd *entry = getpwnam(name);
        if (entry)
            principal.id = entry->pw_uid;
    }
    return principal;
}

bool identity_is(const struct identity *identity, struct principal principal)
{
    if (!principal.is_group)
        return identity->uid == principal.id;
    for (size_t i = 0; i < identity->groups.count; i++)
        if (identity->groups.items[i] == principal.id)
            return true;
    return identity->gid == principal.id;
}

bool identity_is_among(const struct identity *identity, const principals *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (identity_is(identity, list->items[i]))
            return true;
    return false;
}
