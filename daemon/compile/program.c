/* Programs with the same digest form a group, which has one build at a time. A request first waits
 * for its program's digest. It is answered once its kernel is loaded for its requester, or a build
 * that included it has failed. */
#include "daemon/compile/program.h"

#include <utlist.h>

#include "common/util.h"
#include "daemon/compile/inspect.h"
#include "daemon/compile/instances.h"

enum {
    MAX_INLINE_DIGEST = 1 << 20, /* Under a millisecond with SHA instructions. */
    MIN_COMPILERS = 2,
    MAX_COMPILERS = 8,
};

struct program {
    struct programs *programs;
    size_t references;
    char *name;
    record packed;
    struct source source;
    struct program_group *group; /* Once the digest is known. */
    bool digesting, optional;
    struct digest digest;
    uv_work_t work;
};

struct program_request {
    struct program *program;
    struct requester *requester;
    char *name;
    program_found *found;
    void *context;
    struct queued_build *queued;
    struct code *code;
    struct program_request *prev, *next;
};

/* A build in the queue for a compiler. More kernels can be added until it starts. */
struct queued_build {
    struct build build;
    struct program *program;
    /* The owner of the instance if that is private. Set at the start; NULL once it has gone. */
    const struct requester *requester;
    struct instance *extended;
    bool started, wanted, has_compiler;
    struct queued_build *prev, *next;
};

struct programs {
    uv_loop_t *loop;
    struct device *device;
    size_t references;
    struct instances *instances;
    struct program_request *admitted; /* Since the last programs_start(). */
    struct program_request *waiting;  /* All other unanswered requests. */
    struct queued_build *queue;
    struct compiler_pool compilers;
    unsigned free_compilers;
};

static void advance(struct programs *programs);

struct programs *programs_create(uv_loop_t *loop, struct device *device)
{
    struct programs *programs = must(calloc(1, sizeof *programs));
    unsigned cores = uv_available_parallelism();

    programs->loop = loop;
    programs->device = device;
    programs->references = 1;
    programs->compilers.target = device->target;
    programs->instances = instances_create(device);
    programs->free_compilers = MIN(MAX(cores, MIN_COMPILERS), MAX_COMPILERS);
    return programs;
}

void programs_warm(struct programs *programs)
{
    /* The host's compiler is a new process for each source anyway. */
    if (strcmp(programs->device->target, "host") != 0)
        compiler_pool_warm(&programs->compilers);
}

static void drop_reference(struct programs *programs)
{
    if (--programs->references > 0)
        return;
    compiler_pool_clear(&programs->compilers);
    instances_destroy(programs->instances);
    free(programs);
}

struct program *program_create(struct programs *programs, const struct program_source *source)
{
    struct program *program = must(calloc(1, sizeof *program));

    program->programs = programs;
    programs->references++;
    program->references = 1;
    program->name = must(strdup(source->name));
    program->optional = source->optional;
    program->packed = source_pack(source);
    program->source = source_unpack(program->name, record_bytes(&program->packed));
    return program;
}

void program_release(struct program *program)
{
    struct programs *programs = program->programs;

    if (--program->references > 0)
        return;
    if (program->group)
        group_close(programs->instances, program->group);
    free(program->packed.items);
    free(program->name);
    free(program);
    drop_reference(programs);
}

void program_find(struct program *program, struct requester *requester, const char *name,
                  program_found *found, void *context)
{
    struct program_request *request = must(calloc(1, sizeof *request));

    request->program = program;
    program->references++;
    request->name =
        program->source.format == FORMAT_CUDA ? name_normalize(name) : must(strdup(name));
    request->requester = requester;
    request->found = found;
    request->context = context;
    struct program_request **list =
        program->optional ? &program->programs->admitted : &requester->deferred;
    DL_APPEND(*list, request);
}

/* The callback may call any function here, so the request must be off every list. */
static void answer(struct program_request *request, const struct error *error)
{
    request->found(request->context, request->code, request->code ? NULL : error);
    program_release(request->program);
    free(request->name);
    free(request);
}

static void join_group(struct program *program)
{
    program->group = group_open(program->programs->instances, &program->digest);
}

static void compute_digest(uv_work_t *work)
{
    struct program *program = CONTAINER_OF(work, struct program, work);

    program->digest = bytes_digest(program->source.packed);
}

static void on_digest(uv_work_t *work, int status)
{
    struct program *program = CONTAINER_OF(work, struct program, work);

    (void)status;
    join_group(program);
    advance(program->programs);
    program_release(program);
}

/* NULL while a large program's digest is being taken. */
static struct program_group *group_of(struct program *program)
{
    if (program->group || program->digesting)
        return program->group;
    if (program->packed.count <= MAX_INLINE_DIGEST) {
        compute_digest(&program->work);
        join_group(program);
    } else {
        program->digesting = true;
        program->references++;
        uv_queue_work(program->programs->loop, &program->work, compute_digest, on_digest);
    }
    return program->group;
}

static void queued_remove(struct queued_build *queued)
{
    queued->program->group->queued = NULL;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the list.
    DL_DELETE(queued->program->programs->queue, queued);
}

static void queued_free(struct queued_build *queued)
{
    program_release(queued->program);
    lookups_move(NULL, &queued->build.kernels);
    if (queued->build.output)
        output_release(queued->build.output);
    free(queued->build.names.items);
    free(queued);
}

static bool needs_compiler(const struct queued_build *queued)
{
    return queued->program->source.format == FORMAT_CUDA;
}

/* Only if all that wait for it are, since another program may have the same source. */
static bool is_optional(const struct queued_build *queued)
{
    const struct program_request *request;

    if (!queued->program->optional)
        return false;
    DL_FOREACH (queued->program->programs->waiting, request)
        if (request->program->group == queued->program->group && !request->program->optional)
            return false;
    return true;
}

static void on_compiled(struct build *build)
{
    struct queued_build *queued = CONTAINER_OF(build, struct queued_build, build);

    queued->has_compiler = false;
    queued->program->programs->free_compilers++;
    advance(queued->program->programs);
}

static void on_built(struct build *build)
{
    struct queued_build *queued = CONTAINER_OF(build, struct queued_build, build);
    struct programs *programs = queued->program->programs;
    struct program_group *group = queued->program->group;
    struct program_request *failed = NULL, *request, *next;

    programs->free_compilers += queued->has_compiler;
    DL_FOREACH_SAFE (programs->waiting, request, next) {
        if (request->queued != queued)
            continue;
        request->queued = NULL;
        /* Error messages name the file, so a program with another name tries again by itself. So
         * does a requester to which the build's failure, or its private instance, does not apply.
         */
        const struct lookup *kernel = lookup_find(build->kernels, request->name);
        if (!(kernel && kernel->code.function) &&
            (!build->splits_variables || request->requester == queued->requester) &&
            strcmp(request->program->name, queued->program->name) == 0) {
            DL_DELETE(programs->waiting, request);
            DL_APPEND(failed, request);
        }
    }
    DL_FOREACH_SAFE (failed, request, next) {
        const struct lookup *kernel = lookup_find(build->kernels, request->name);
        struct error error = build->error;
        if (kernel)
            error_set(&error, kernel->status, "%s", kernel->message);
        answer(request, &error);
    }
    instances_finish(programs->instances, group, queued->extended, queued->requester, build);
    queued_remove(queued);
    advance(programs);
    queued_free(queued);
}

static void join_build(struct program_request *request, struct program_group *group)
{
    struct program *program = request->program;

    if (!group->queued) {
        struct queued_build *queued = group->queued = must(calloc(1, sizeof *queued));
        queued->program = program;
        program->references++;
        queued->build.device = program->programs->device;
        queued->build.compilers = &program->programs->compilers;
        queued->build.source = &program->source;
        queued->build.done = on_built;
        queued->build.compiled = program->optional ? on_compiled : NULL;
        DL_APPEND(program->programs->queue, queued);
    }
    if (!group->queued->started) {
        request->queued = group->queued;
        record_put_text(&request->queued->build.names, request->name);
    }
}

/* The build is done on behalf of the first request that waits for it. */
static void start_build(struct programs *programs, struct queued_build *queued)
{
    struct program_request *request = programs->waiting;

    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a queued that none waits for is ended.
    while (request->queued != queued)
        request = request->next;
    struct requester *requester = request->requester;
    if (!requester->output)
        requester->output = output_create(programs->loop, programs->device);
    queued->requester = requester;
    queued->build.output = output_retain(requester->output);
    queued->extended = instances_prepare(queued->program->group, requester, &queued->build);
    queued->started = true;
    build_start(&queued->build, programs->loop);
}

static void start_builds(struct programs *programs)
{
    struct queued_build *queued;

    DL_FOREACH (programs->queue, queued) {
        if (queued->build.is_held && !is_optional(queued))
            build_load(&queued->build);
        if (queued->started ||
            (needs_compiler(queued) && programs->free_compilers <= (is_optional(queued) ? 1 : 0)))
            continue;
        queued->has_compiler = needs_compiler(queued);
        programs->free_compilers -= queued->has_compiler;
        start_build(programs, queued);
    }
}

static void advance(struct programs *programs)
{
    struct program_request *ready = NULL, *request, *next;

    DL_FOREACH_SAFE (programs->waiting, request, next) {
        struct program_group *group = request->queued ? NULL : group_of(request->program);
        if (!group)
            continue;
        if ((request->code = group_use(group, request->requester, request->name))) {
            DL_DELETE(programs->waiting, request);
            DL_APPEND(ready, request);
        } else {
            join_build(request, group);
        }
    }
    start_builds(programs);
    DL_FOREACH_SAFE (ready, request, next)
        answer(request, NULL);
}

void programs_admit(struct programs *programs, struct requester *requester)
{
    DL_CONCAT(programs->admitted, requester->deferred);
    requester->deferred = NULL;
}

void programs_start(struct programs *programs)
{
    if (!programs->admitted)
        return;
    DL_CONCAT(programs->waiting, programs->admitted);
    programs->admitted = NULL;
    advance(programs);
}

/* An optional build goes on without its client, so that short programs gain from their next run. */
static void cancel_unwanted_builds(struct programs *programs, bool keep_optional)
{
    struct program_request *request;
    struct queued_build *queued, *next;

    DL_FOREACH (programs->queue, queued)
        queued->wanted = keep_optional && queued->started && queued->program->optional;
    DL_FOREACH (programs->waiting, request) {
        const struct program_group *group = request->program->group;
        if (group && group->queued && (group->queued->started || request->queued))
            group->queued->wanted = true;
    }
    DL_FOREACH_SAFE (programs->queue, queued, next) {
        if (queued->wanted)
            continue;
        if (queued->started) {
            build_cancel(&queued->build);
        } else {
            queued_remove(queued);
            queued_free(queued);
        }
    }
}

static void move_requests(struct program_request **to, struct program_request **from,
                          const struct requester *requester)
{
    struct program_request *request, *next;

    DL_FOREACH_SAFE (*from, request, next) {
        if (request->requester == requester) {
            DL_DELETE(*from, request);
            DL_APPEND(*to, request);
        }
    }
}

void programs_withdraw(struct programs *programs, struct requester *requester)
{
    struct program_request *withdrawn = NULL, *request, *next;
    struct error error;

    move_requests(&withdrawn, &programs->waiting, requester);
    move_requests(&withdrawn, &programs->admitted, requester);
    move_requests(&withdrawn, &requester->deferred, requester);
    instances_forget(programs->instances, requester);
    for (struct queued_build *queued = programs->queue; queued; queued = queued->next)
        if (queued->requester == requester)
            queued->requester = NULL;
    if (requester->output) {
        output_close(requester->output);
        output_release(requester->output);
        requester->output = NULL;
    }
    if (!withdrawn)
        return;
    cancel_unwanted_builds(programs, true);
    error_set(&error, GPUTASK_CANCELLED, "the client that asked for it has gone");
    DL_FOREACH_SAFE (withdrawn, request, next)
        answer(request, &error);
}

void programs_release(struct programs *programs)
{
    cancel_unwanted_builds(programs, false);
    drop_reference(programs);
}

struct unloading *programs_sweep(struct programs *programs, bool idle, bool quiet)
{
    for (struct queued_build *queued = programs->queue; quiet && queued; queued = queued->next)
        if (queued->build.is_held)
            build_load(&queued->build);
    return instances_sweep(programs->instances, idle);
}
