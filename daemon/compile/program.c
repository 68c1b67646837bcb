/* Programs with equal contents have one build at a time. A request waits until its program's digest
 * is known, and then until its kernel is loaded for its asker or a build that included it is done.
 */
#include "daemon/compile/program.h"

#include <utlist.h>

#include "common/util.h"
#include "daemon/compile/instances.h"
#include "daemon/compile/names.h"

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
    struct contents *contents; /* Once the digest is known. */
    bool digesting;
    struct digest digest;
    uv_work_t work;
};

struct program_request {
    struct program *program;
    struct asker *asker;
    char *name;
    program_found *found;
    void *context;
    struct turn *turn;
    const struct code *code;
    struct program_request *prev, *next;
};

/* A build and its place in the queue. It takes more names until it starts. */
struct turn {
    struct build build;
    struct program *program;
    /* Whom a private instance would belong to: set at the start, and NULL once that has gone. */
    const struct asker *asker;
    struct instance *extended;
    bool started, wanted;
    struct turn *prev, *next;
};

struct programs {
    uv_loop_t *loop;
    struct device *device;
    size_t references;
    struct instances *instances;
    struct program_request *admitted; /* Since the last programs_start(). */
    struct program_request *waiting;  /* The rest. */
    struct turn *turns;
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
    programs->instances = instances_create(device);
    programs->free_compilers = MIN(MAX(cores, MIN_COMPILERS), MAX_COMPILERS);
    return programs;
}

void programs_release(struct programs *programs)
{
    if (--programs->references > 0)
        return;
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
    program->packed = source_pack(source);
    program->source = source_unpack(program->name, record_bytes(&program->packed));
    return program;
}

void program_release(struct program *program)
{
    struct programs *programs = program->programs;

    if (--program->references > 0)
        return;
    if (program->contents)
        contents_close(programs->instances, program->contents);
    free(program->packed.items);
    free(program->name);
    free(program);
    programs_release(programs);
}

void program_find(struct program *program, struct asker *asker, const char *name,
                  program_found *found, void *context)
{
    struct program_request *request = must(calloc(1, sizeof *request));

    request->program = program;
    program->references++;
    request->name =
        program->source.format == FORMAT_CUDA ? name_normalize(name) : must(strdup(name));
    request->asker = asker;
    request->found = found;
    request->context = context;
    DL_APPEND(asker->held, request);
}

/* The request is on no list, and all else is in order: the callback may call anything here. */
static void answer(struct program_request *request, const struct error *error)
{
    request->found(request->context, request->code, request->code ? NULL : error);
    program_release(request->program);
    free(request->name);
    free(request);
}

static void join_contents(struct program *program)
{
    program->contents = contents_open(program->programs->instances, &program->digest);
}

static void take_digest(uv_work_t *work)
{
    struct program *program = CONTAINER_OF(work, struct program, work);

    program->digest = bytes_digest(program->source.packed);
}

static void on_digest(uv_work_t *work, int status)
{
    struct program *program = CONTAINER_OF(work, struct program, work);

    (void)status;
    join_contents(program);
    advance(program->programs);
    program_release(program);
}

/* NULL while a large program's digest is being taken. */
static struct contents *contents_of(struct program *program)
{
    if (program->contents || program->digesting)
        return program->contents;
    if (program->packed.count <= MAX_INLINE_DIGEST) {
        take_digest(&program->work);
        join_contents(program);
    } else {
        program->digesting = true;
        program->references++;
        uv_queue_work(program->programs->loop, &program->work, take_digest, on_digest);
    }
    return program->contents;
}

static void turn_remove(struct turn *turn)
{
    turn->program->contents->turn = NULL;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the list.
    DL_DELETE(turn->program->programs->turns, turn);
}

static void turn_free(struct turn *turn)
{
    program_release(turn->program);
    lookups_move(NULL, &turn->build.kernels);
    if (turn->build.output)
        output_release(turn->build.output);
    free(turn->build.names.items);
    free(turn);
}

static bool needs_compiler(const struct turn *turn)
{
    return turn->program->source.format == FORMAT_CUDA;
}

static void on_built(struct build *build)
{
    struct turn *turn = CONTAINER_OF(build, struct turn, build);
    struct programs *programs = turn->program->programs;
    struct contents *contents = turn->program->contents;
    struct program_request *failed = NULL, *request, *next;

    programs->free_compilers += needs_compiler(turn);
    DL_FOREACH_SAFE (programs->waiting, request, next) {
        if (request->turn != turn)
            continue;
        request->turn = NULL;
        /* A message names the file, so a program of another name tries again by itself. So does an
         * asker for which the build's failure, or its private instance, does not count. */
        const struct lookup *kernel = lookup_find(build->kernels, request->name);
        if (!(kernel && kernel->code.function) &&
            (!build->splits_variables || request->asker == turn->asker) &&
            strcmp(request->program->name, turn->program->name) == 0) {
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
    instances_finish(programs->instances, contents, turn->extended, turn->asker, build);
    turn_remove(turn);
    advance(programs);
    turn_free(turn);
}

static void join_turn(struct program_request *request, struct contents *contents)
{
    struct program *program = request->program;

    if (!contents->turn) {
        struct turn *turn = contents->turn = must(calloc(1, sizeof *turn));
        turn->program = program;
        program->references++;
        turn->build.device = program->programs->device;
        turn->build.source = &program->source;
        turn->build.done = on_built;
        DL_APPEND(program->programs->turns, turn);
    }
    if (!contents->turn->started) {
        request->turn = contents->turn;
        record_put_text(&request->turn->build.names, request->name);
    }
}

/* The build is for the first that waits for it. */
static void start_turn(struct programs *programs, struct turn *turn)
{
    struct program_request *request = programs->waiting;

    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a turn that none waits for is ended.
    while (request->turn != turn)
        request = request->next;
    struct asker *asker = request->asker;
    if (!asker->output)
        asker->output = output_create(programs->loop, programs->device);
    turn->asker = asker;
    turn->build.output = output_retain(asker->output);
    turn->extended = instances_prepare(turn->program->contents, asker, &turn->build);
    turn->started = true;
    build_start(&turn->build, programs->loop);
}

static void start_turns(struct programs *programs)
{
    struct turn *turn;

    DL_FOREACH (programs->turns, turn) {
        if (turn->started || (needs_compiler(turn) && programs->free_compilers == 0))
            continue;
        programs->free_compilers -= needs_compiler(turn);
        start_turn(programs, turn);
    }
}

static void advance(struct programs *programs)
{
    struct program_request *ready = NULL, *request, *next;

    DL_FOREACH_SAFE (programs->waiting, request, next) {
        struct contents *contents = request->turn ? NULL : contents_of(request->program);
        if (!contents)
            continue;
        if ((request->code = contents_use(contents, request->asker, request->name))) {
            DL_DELETE(programs->waiting, request);
            DL_APPEND(ready, request);
        } else {
            join_turn(request, contents);
        }
    }
    start_turns(programs);
    DL_FOREACH_SAFE (ready, request, next)
        answer(request, NULL);
}

void programs_admit(struct programs *programs, struct asker *asker)
{
    DL_CONCAT(programs->admitted, asker->held);
    asker->held = NULL;
}

void programs_start(struct programs *programs)
{
    if (!programs->admitted)
        return;
    DL_CONCAT(programs->waiting, programs->admitted);
    programs->admitted = NULL;
    advance(programs);
}

static void end_unwanted_turns(struct programs *programs)
{
    struct program_request *request;
    struct turn *turn, *next;

    DL_FOREACH (programs->turns, turn)
        turn->wanted = false;
    DL_FOREACH (programs->waiting, request) {
        const struct contents *contents = request->program->contents;
        if (contents && contents->turn && (contents->turn->started || request->turn))
            contents->turn->wanted = true;
    }
    DL_FOREACH_SAFE (programs->turns, turn, next) {
        if (turn->wanted)
            continue;
        if (turn->started) {
            build_cancel(&turn->build);
        } else {
            turn_remove(turn);
            turn_free(turn);
        }
    }
}

static void move_requests(struct program_request **to, struct program_request **from,
                          const struct asker *asker)
{
    struct program_request *request, *next;

    DL_FOREACH_SAFE (*from, request, next) {
        if (request->asker == asker) {
            DL_DELETE(*from, request);
            DL_APPEND(*to, request);
        }
    }
}

void programs_withdraw(struct programs *programs, struct asker *asker)
{
    struct program_request *withdrawn = NULL, *request, *next;
    struct error error;

    move_requests(&withdrawn, &programs->waiting, asker);
    move_requests(&withdrawn, &programs->admitted, asker);
    move_requests(&withdrawn, &asker->held, asker);
    instances_forget(programs->instances, asker);
    for (struct turn *turn = programs->turns; turn; turn = turn->next)
        if (turn->asker == asker)
            turn->asker = NULL;
    if (asker->output) {
        output_close(asker->output);
        output_release(asker->output);
        asker->output = NULL;
    }
    if (!withdrawn)
        return;
    end_unwanted_turns(programs);
    error_set(&error, GPUTASK_CANCELLED, "the client that asked for it has gone");
    DL_FOREACH_SAFE (withdrawn, request, next)
        answer(request, &error);
}

struct unloading *programs_sweep(struct programs *programs, bool idle)
{
    return instances_sweep(programs->instances, idle);
}
