#include "daemon/compile/instances.h"

#include <stdio.h>
#include <utlist.h>

#include "common/util.h"

enum {
    /* Unused instances that stay, at first. Each one that has to be loaded again adds one, so a
     * program with more modules than this soon finds them all loaded. */
    FIRST_LIMIT = 32,
    REMEMBERED = 4096, /* Unloaded contents. Also the highest limit. */
    MAX_UNUSED_BYTES = 256 << 20,
    MAX_ORPHANS = 16,
};

struct instance {
    struct instances *all;
    struct contents *contents;
    struct instance *prev, *next;       /* Of its contents. */
    struct instance *earlier, *later;   /* While it has no uses. */
    size_t uses;                        /* Of its kernels, and by a build. */
    VECTOR(const struct asker *) users; /* Those that have used it, or the one that may. */
    struct device_module *module;
    struct image_facts facts;
    struct output *output; /* If it prints. */
    struct lookup *kernels;
};

struct instances {
    struct device *device;
    struct contents *contents;
    struct instance *unused; /* Least recently used first. */
    size_t limit;
    bool changed, has_orphans;     /* As of the last sweep. */
    uint64_t unloaded[REMEMBERED]; /* The starts of their digests. */
    size_t unloaded_count;
};

struct sweep {
    struct unloading unloading;
    struct device *device;
    struct instance *instances;
    VECTOR(const struct device_function *) functions;
};

struct instances *instances_create(struct device *device)
{
    struct instances *all = must(calloc(1, sizeof *all));

    all->device = device;
    all->limit = FIRST_LIMIT;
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
    struct contents *next = all->contents;

    HASH_CLEAR(hh, all->contents);
    for (struct contents *contents; (contents = next);) {
        next = contents->hh.next;
        instances_free(contents->instances);
        free(contents);
    }
    free(all);
}

struct contents *contents_open(struct instances *all, const struct digest *digest)
{
    struct contents *contents;

    HASH_FIND(hh, all->contents, digest, sizeof *digest, contents);
    if (!contents) {
        contents = must(calloc(1, sizeof *contents));
        contents->digest = *digest;
        HASH_ADD(hh, all->contents, digest, sizeof contents->digest, contents);
    }
    contents->program_count++;
    return contents;
}

static void free_if_unused(struct instances *all, struct contents *contents)
{
    if (contents->program_count > 0 || contents->instances)
        return;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the table.
    HASH_DEL(all->contents, contents);
    free(contents);
}

void contents_close(struct instances *all, struct contents *contents)
{
    contents->program_count--;
    all->changed = true;
    free_if_unused(all, contents);
}

static bool is_private(const struct instance *instance)
{
    return instance->facts.has_state || instance->facts.prints;
}

static const struct asker **find_user(const struct instance *instance, const struct asker *asker)
{
    for (size_t i = 0; i < instance->users.count; i++)
        if (instance->users.items[i] == asker)
            return &instance->users.items[i];
    return NULL;
}

static bool may_use(const struct instance *instance, const struct asker *asker)
{
    return !is_private(instance) || find_user(instance, asker);
}

static void begin_use(struct instance *instance)
{
    if (instance->uses++ == 0)
        DL_DELETE2(instance->all->unused, instance, earlier, later);
}

static void end_use(struct instance *instance)
{
    if (--instance->uses > 0)
        return;
    DL_APPEND2(instance->all->unused, instance, earlier, later);
    instance->all->changed = true;
}

static void release_code(const struct code *code)
{
    end_use(CONTAINER_OF(code, const struct lookup, code)->instance);
}

const struct code *contents_use(struct contents *contents, const struct asker *asker,
                                const char *name)
{
    for (struct instance *instance = contents->instances; instance; instance = instance->next) {
        struct lookup *kernel =
            may_use(instance, asker) ? lookup_find(instance->kernels, name) : NULL;
        if (!kernel)
            continue;
        if (!find_user(instance, asker))
            VECTOR_PUSH(&instance->users, asker);
        begin_use(instance);
        kernel->instance = instance;
        kernel->code.release = release_code;
        return &kernel->code;
    }
    return NULL;
}

struct instance *instances_prepare(struct contents *contents, const struct asker *asker,
                                   struct build *build)
{
    for (struct instance *instance = contents->instances; instance; instance = instance->next) {
        if (build->source->format != FORMAT_CUDA && may_use(instance, asker)) {
            build->module = instance->module;
            begin_use(instance);
            return instance;
        }
        if (!find_user(instance, asker))
            continue;
        build->has_earlier_image = true;
        if (*instance->facts.variable)
            snprintf(build->earlier_variable, sizeof build->earlier_variable, "%s",
                     instance->facts.variable);
    }
    return NULL;
}

static uint64_t key_of(const struct contents *contents)
{
    uint64_t key;

    memcpy(&key, contents->digest.bytes, sizeof key);
    return key;
}

static void raise_limit_if_reloaded(struct instances *all, const struct contents *contents)
{
    for (size_t i = 0; i < MIN(all->unloaded_count, REMEMBERED); i++) {
        if (all->unloaded[i] == key_of(contents)) {
            all->unloaded[i] = 0;
            all->limit = MIN(all->limit + 1, REMEMBERED);
        }
    }
}

void instances_finish(struct instances *all, struct contents *contents, struct instance *extended,
                      const struct asker *asker, struct build *build)
{
    struct instance *instance = extended;

    if (!build->module)
        return;
    if (!instance) {
        instance = must(malloc(sizeof *instance));
        *instance = (struct instance){
            .all = all,
            .contents = contents,
            .uses = 1,
            .module = build->module,
            .facts = build->facts,
            .output = build->facts.prints ? output_retain(build->output) : NULL,
        };
        if (asker)
            VECTOR_PUSH(&instance->users, asker);
        DL_APPEND(contents->instances, instance);
        raise_limit_if_reloaded(all, contents);
    }
    lookups_move(&instance->kernels, &build->kernels);
    end_use(instance);
}

void instances_forget(struct instances *all, const struct asker *asker)
{
    for (struct contents *contents = all->contents; contents; contents = contents->hh.next) {
        for (struct instance *instance = contents->instances; instance; instance = instance->next) {
            const struct asker **user = find_user(instance, asker);
            if (user)
                *user = instance->users.items[--instance->users.count];
        }
    }
    all->changed = true;
}

/* Nobody can ever use it again. */
static bool is_orphan(const struct instance *instance)
{
    return is_private(instance) && instance->users.count == 0;
}

/* A client's variables keep their values for as long as their module is open. */
static bool is_spare(const struct instance *instance)
{
    return !is_orphan(instance) &&
           !(instance->facts.has_state && instance->contents->program_count > 0);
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
    free(sweep->functions.items);
    free(sweep);
}

static void take_out(struct instance *instance, struct sweep *sweep)
{
    struct instances *all = instance->all;
    struct contents *contents = instance->contents;

    if (!is_orphan(instance)) {
        all->unloaded[all->unloaded_count++ % REMEMBERED] = key_of(contents);
        sweep->unloading.used_by_live_clients |= instance->users.count > 0;
    }
    for (const struct lookup *kernel = instance->kernels; kernel; kernel = kernel->hh.next)
        VECTOR_PUSH(&sweep->functions, kernel->code.function);
    begin_use(instance);
    DL_DELETE(contents->instances, instance);
    DL_APPEND(sweep->instances, instance);
    free_if_unused(all, contents);
}

/* An unload can hold up every client, so it takes several instances at a time, and orphans wait
 * for a moment when the device is idle. */
struct unloading *instances_sweep(struct instances *all, bool idle)
{
    size_t orphans = 0, spares = 0;
    uint64_t bytes = 0;

    if (!all->changed && !(all->has_orphans && idle))
        return NULL;
    for (const struct instance *instance = all->unused; instance; instance = instance->later) {
        orphans += is_orphan(instance);
        spares += is_spare(instance);
        bytes += is_spare(instance) || is_orphan(instance) ? instance->facts.size : 0;
    }
    all->changed = false;
    all->has_orphans = orphans > 0;
    size_t kept = spares > all->limit + FIRST_LIMIT / 2 ? all->limit : spares;
    if (kept == spares && bytes <= MAX_UNUSED_BYTES && orphans <= (idle ? 0 : MAX_ORPHANS))
        return NULL;

    struct sweep *sweep = must(calloc(1, sizeof *sweep));
    bytes = 0;
    for (struct instance *instance = all->unused->earlier, *earlier; instance; instance = earlier) {
        earlier = instance == all->unused ? NULL : instance->earlier;
        if (is_spare(instance) && kept > 0 && bytes + instance->facts.size <= MAX_UNUSED_BYTES) {
            kept--;
            bytes += instance->facts.size;
        } else if (is_spare(instance) || is_orphan(instance)) {
            take_out(instance, sweep);
        }
    }
    all->has_orphans = false;
    sweep->device = all->device;
    sweep->unloading.functions = sweep->functions.items;
    sweep->unloading.function_count = sweep->functions.count;
    sweep->unloading.unload = unload;
    sweep->unloading.done = on_unloaded;
    return &sweep->unloading;
}
