/* Gives a child its user's environment and identity, and drops its privileges. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/util.h"
#include "daemon/supervisor/base/internal.h"

static const char *const passed_on[] = {"PATH=", "LD_LIBRARY_PATH=", "CUDA_", "GPUTASK_", NULL};
/* Variables from the service manager that are meant for the supervisor alone. */
static const char *const withheld[] = {"NOTIFY_SOCKET=", "WATCHDOG_", "LISTEN_", NULL};

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (strncmp(text, *prefixes, strlen(*prefixes)) == 0)
            return true;
    return false;
}

static void add_variable(environment *variables, const char *name, const char *value)
{
    char *text;

    if (asprintf(&text, "%s=%s", name, value) < 0)
        out_of_memory();
    VECTOR_PUSH(variables, text);
}

static bool cannot_make(const char *path, struct error *error)
{
    return error_set(error, GPUTASK_DENIED, "cannot make %s: %s", path, strerror(errno));
}

/* Makes a folder that users may pass through, but neither list nor change. */
static bool make_traversable(const char *path, struct error *error)
{
    struct stat status;

    if (!folder_make(path, 0711))
        return cannot_make(path, error);
    return directory_is_ours(path, error) &&
           ((stat(path, &status) == 0 && status.st_mode & S_IXOTH) ||
            error_set(error, GPUTASK_DENIED, "users cannot enter %s; give it mode 0711", path));
}

/* This is safe for root: no user can have put anything at that name, and we never look inside. */
static bool make_home(char home[PATH_MAX], const char *state, const struct identity *identity,
                      struct error *error)
{
    snprintf(home, PATH_MAX, "%s/cache", state);
    if (!make_traversable(state, error) || !make_traversable(home, error))
        return false;
    snprintf(home, PATH_MAX, "%s/cache/%u", state, identity->uid);
    return ((mkdir(home, 0700) == 0 || errno == EEXIST) &&
            lchown(home, identity->uid, identity->gid) == 0) ||
           cannot_make(home, error);
}

environment environment_for(struct user *user, const char *state)
{
    bool is_ours = !user || user->uid == geteuid();
    /* A service manager sets neither variable for root. */
    bool has_home = is_ours && (getenv("HOME") || getenv("XDG_CACHE_HOME"));
    environment variables = {0};
    char home[PATH_MAX];
    struct error error;

    for (char **variable = environ; *variable; variable++)
        if (is_ours ? !starts_with_any(*variable, withheld) : starts_with_any(*variable, passed_on))
            VECTOR_PUSH(&variables, must(strdup(*variable)));
    if (user && !has_home && state && *state) {
        if (make_home(home, state, &user->identity, &error)) {
            add_variable(&variables, "HOME", home);
            add_variable(&variables, "XDG_CACHE_HOME", home);
        } else {
            log_within(&user->log, LOG_WARNING, "user %s has no cache: %s", user->name, error.text);
        }
    }
    VECTOR_PUSH(&variables, NULL);
    return variables;
}

void environment_free(environment *variables)
{
    for (size_t i = 0; i < variables->count; i++)
        free(variables->items[i]);
    free(variables->items);
}

static bool has_become(const struct identity *identity)
{
    uid_t uids[3];
    gid_t gids[3];

    if (getresuid(&uids[0], &uids[1], &uids[2]) < 0 || getresgid(&gids[0], &gids[1], &gids[2]) < 0)
        return false;
    errno = EPERM;
    for (int i = 0; i < 3; i++)
        if (uids[i] != identity->uid || gids[i] != identity->gid)
            return false;
    return getgroups(0, NULL) == (int)identity->groups.count && setuid(0) < 0;
}

/* Changing the uid is not enough: the inheritable set stays, and root's own worker keeps uid 0. */
static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0}, left[COUNT_OF(none)] = {0};

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_capset, &header, none) < 0 ||
        syscall(SYS_capget, &header, left) < 0)
        return false;
    errno = EPERM;
    return memcmp(left, none, sizeof none) == 0;
}

const char *confine(const struct identity *identity)
{
    uid_t uid = identity->uid;
    gid_t gid = identity->gid;
    bool changes = uid != geteuid();

    if (changes) {
        umask(077);
        if (setgroups(identity->groups.count, identity->groups.items) < 0 ||
            setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0)
            return "become its user";
    }
    if (!drop_capabilities())
        return "drop its capabilities";
    return changes && !has_become(identity) ? "verify its user" : NULL;
}
