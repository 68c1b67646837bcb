#include "daemon/compile/instances.h"

#include <stdio.h>
#include <utlist.h>

#include "common/util.h"

enum {
    /* How many unused instances stay loaded at first. Each reload adds one, so a client with more
     * modules than this soon finds them all loaded. */
    INITIAL_LIMIT = 32,
    UNLOAD_HISTORY = 4096, /* How many unloaded groups are remembered. Also the highest limit. */
    MAX_UNUSED_BYTES = 256 << 20,
    MAX_ORPHANS = 16,
};

struct instance {
    struct instances *all;
    struct program_group *group;
    struct instance *prev, *next;               /* In its group. */
    struct instance *prev_unused, *next_unused; /* While it has no uses. */
    size_t uses;                                /* Of its kernels, and by a build. */
    VECTOR(const struct requester *) users;     /* Those that have used it, or the one that may. */
    struct device_module *module;
    struct image_facts facts;
    struct output *output; /* If it prints. */
    struct lookup *kernels;
};

struct instances {
    struct device *device;
    struct program_group *groups;
    struct instance *unused; /* Least recently used first. */
    size_t limit;
    bool changed, has_orphans;         /* As of the last sweep. */
    uint64_t unloaded[UNLOAD_HISTORY]; /* Digest prefixes of the groups unloaded last. */
    size_t unloaded_count;
};

struct sweep {
    struct unloading unloading;
    struct device *device;
    struct instance *instances;
};

struct instances *instances_create(struct device *device)
{
    struct instances *all = must(calloc(1, sizeof *all));

    all->device = device;
    all->limit = INITIAL_LIMIT;
    return all;
}

static void instances_free(struct instance *list)
{
    for (struct instance *instance = list, *next; instance; instance = next) {
        next = instance->next;
        if (instance->output)
            output_release(instance->output);
        lookups_move(NULL, &instance->kernels);
        free(instance->users.items);
        free(instance);
    }
}

void instances_destroy(struct instances *all)
{
    struct program_group *next = all->groups;

    HASH_CLEAR(hh, all->groups);
    for (struct program_group *group; (group = next);) {
        next = group->hh.next;
        instances_free(group->instances);
        free(group);
    }
    free(all);
}

struct program_group *group_open(struct instances *all, const struct digest *digest)
{
    struct program_group *group;

    HASH_FIND(hh, all->groups, digest, sizeof *digest, group);
    if (!group) {
        group = must(calloc(1, sizeof *group));
        group->digest = *digest;
        HASH_ADD(hh, all->groups, digest, sizeof group->digest, group);
    }
    group->program_count++;
    return group;
}

static void free_if_unused(struct instances *all, struct program_group *group)
{
    if (group->program_count > 0 || group->instances)
        return;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the table.
    HASH_DEL(all->groups, group);
    free(group);
}

void group_close(struct instances *all, struct program_group *group)
{
    group->program_count--;
    all->changed = true;
    free_if_unused(all, group);
}

static bool is_private(const struct instance *instance)
{
    return instance->facts.has_state || instance->facts.prints;
}

static const struct requester **find_user(const struct instance *instance,
                                          const struct requester *requester)
{
    for (size_t i = 0; i < instance->users.count; i++)
        if (instance->users.items[i] == requester)
            return &instance->users.items[i];
    return NULL;
}

static bool may_use(const struct instance *instance, const struct requester *requester)
{
    return !is_private(instance) || find_user(instance, requester);
}

static void begin_use(struct instance *instance)
{
    if (instance->uses++ == 0)
        DL_DELETE2(instance->all->unused, instance, prev_unused, next_unused);
}

static void end_use(struct instance *instance)
{
    if (--instance->uses > 0)
        return;
    DL_APPEND2(instance->all->unused, instance, prev_unused, next_unused);
    instance->all->changed = true;
}

static void release_code(const struct code *code)
{
    end_use(CONTAINER_OF(code, const struct lookup, code)->instance);
}

struct code *group_use(struct program_group *group, const struct requester *requester,
                       const char *name)
{
    for (struct instance *instance = group->instances; instance; instance = instance->next) {
        struct lookup *kernel =
            may_use(instance, requester) ? lookup_find(instance->kernels, name) : NULL;
        if (!kernel)
            continue;
        if (!find_user(instance, requester))
            VECTOR_PUSH(&instance->users, requester);
        begin_use(instance);
        kernel->instance = instance;
        kernel->code.release = release_code;
        return &kernel->code;
    }
    return NULL;
}

struct instance *instances_prepare(struct program_group *group, const struct requester *requester,
                                   struct build *build)
{
    for (struct instance *instance = group->instances; instance; instance = instance->next) {
        if (build->source->format != FORMAT_CUDA && may_use(instance, requester)) {
            build->module = instance->module;
            begin_use(instance);
            return instance;
        }
        if (!find_user(instance, requester))
            continue;
        build->has_earlier_image = true;
        if (*instance->facts.variable)
            snprintf(build->earlier_variable, sizeof build->earlier_variable, "%s",
                     instance->facts.variable);
    }
    return NULL;
}

static uint64_t key_of(const struct program_group *group)
{
    uint64_t key;

    memcpy(&key, group->digest.bytes, sizeof key);
    return key;
}

static void raise_limit_if_reloaded(struct instances *all, const struct program_group *group)
{
    for (size_t i = 0; i < MIN(all->unloaded_count, UNLOAD_HISTORY); i++) {
        if (all->unloaded[i] == key_of(group)) {
            all->unloaded[i] = 0;
            all->limit = MIN(all->limit + 1, UNLOAD_HISTORY);
        }
    }
}

void instances_finish(struct instances *all, struct program_group *group, struct instance *extended,
                      const struct requester *requester, struct build *build)
{
    struct instance *instance = extended;

    if (!build->module)
        return;
    if (!instance) {
        instance = must(malloc(sizeof *instance));
        *instance = (struct instance){
            .all = all,
            .group = group,
            .uses = 1,
            .module = build->module,
            .facts = build->facts,
            .output = build->facts.prints ? output_retain(build->output) : NULL,
        };
        if (requester)
            VECTOR_PUSH(&instance->users, requester);
        DL_APPEND(group->instances, instance);
        raise_limit_if_reloaded(all, group);
    }
    lookups_move(&instance->kernels, &build->kernels);
    end_use(instance);
}

void instances_forget(struct instances *all, const struct requester *requester)
{
    for (struct program_group *group = all->groups; group; group = group->hh.next) {
        for (struct instance *instance = group->instances; instance; instance = instance->next) {
            const struct requester **user = find_user(instance, requester);
            if (user)
                *user = instance->users.items[--instance->users.count];
        }
    }
    all->changed = true;
}

/* An orphan is a private instance whose client has gone, so nobody can use it again. */
static bool is_orphan(const struct instance *instance)
{
    return is_private(instance) && instance->users.count == 0;
}

/* A client's variables keep their values for as long as their module is open. */
static bool is_evictable(const struct instance *instance)
{
    return !is_orphan(instance) &&
           !(instance->facts.has_state && instance->group->program_count > 0);
}

static void unload(struct unloading *unloading)
{
    const struct sweep *sweep = CONTAINER_OF(unloading, struct sweep, unloading);

    for (const struct instance *instance = sweep->instances; instance; instance = instance->next)
        sweep->device->ops->module_unload(sweep->device, instance->module);
}

static void on_unloaded(struct unloading *unloading)
{
    struct sweep *sweep = CONTAINER_OF(unloading, struct sweep, unloading);

    instances_free(sweep->instances);
    free(sweep);
}

static void evict(struct instance *instance, struct sweep *sweep)
{
    struct instances *all = instance->all;
    struct program_group *group = instance->group;

    if (!is_orphan(instance)) {
        all->unloaded[all->unloaded_count++ % UNLOAD_HISTORY] = key_of(group);
        sweep->unloading.used_by_live_clients |= instance->users.count > 0;
    }
    begin_use(instance);
    DL_DELETE(group->instances, instance);
    DL_APPEND(sweep->instances, instance);
    free_if_unused(all, group);
}

/* An unload can hold up every client, so it takes several instances at a time, and orphans wait
 * for a moment when the device is idle. */
struct unloading *instances_sweep(struct instances *all, bool idle)
{
    size_t orphans = 0, evictable = 0;
    uint64_t bytes = 0;

    if (!all->changed && !(all->has_orphans && idle))
        return NULL;
    for (const struct instance *instance = all->unused; instance;
         instance = instance->next_unused) {
        orphans += is_orphan(instance);
        evictable += is_evictable(instance);
        bytes += is_evictable(instance) || is_orphan(instance) ? instance->facts.size : 0;
    }
    all->changed = false;
    all->has_orphans = orphans > 0;
    size_t kept = evictable > all->limit + INITIAL_LIMIT / 2 ? all->limit : evictable;
    if (kept == evictable && bytes <= MAX_UNUSED_BYTES && orphans <= (idle ? 0 : MAX_ORPHANS))
        return NULL;

    struct sweep *sweep = must(calloc(1, sizeof *sweep));
    bytes = 0;
    for (struct instance *instance = all->unused->prev_unused, *older; instance; instance = older) {
        older = instance == all->unused ? NULL : instance->prev_unused;
        if (is_evictable(instance) && kept > 0 &&
            bytes + instance->facts.size <= MAX_UNUSED_BYTES) {
            kept--;
            bytes += instance->facts.size;
        } else if (is_evictable(instance) || is_orphan(instance)) {
            evict(instance, sweep);
        }
    }
    all->has_orphans = false;
    sweep->device = all->device;
    sweep->unloading.unload = unload;
    sweep->unloading.done = on_unloaded;
    return &sweep->unloading;
}
