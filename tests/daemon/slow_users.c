/* A user database that hangs, to be preloaded. It looks up a user or a group only once there is no
 * file of that uid or name in the folder $GPUTASK_TEST_HANGING. */
#include <dlfcn.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void hang_for(const char *name)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s", getenv("GPUTASK_TEST_HANGING"), name);
    while (access(path, F_OK) == 0)
        usleep(1000);
}

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

int getpwuid_r(uid_t uid, struct passwd *resultbuf, char *buffer, size_t buflen,
               struct passwd **result)
{
    char name[16];

    snprintf(name, sizeof name, "%u", uid);
    hang_for(name);
    return NEXT(getpwuid_r)(uid, resultbuf, buffer, buflen, result);
}

struct group *getgrnam(const char *name)
{
    hang_for(name);
    return NEXT(getgrnam)(name);
}
