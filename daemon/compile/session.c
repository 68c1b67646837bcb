#include "daemon/compile/child.h"

#include <stdlib.h>

#include "common/util.h"

static const struct compiler *compiler_for(const char *target)
{
#if HAVE_CUDA
    if (strcmp(target, "host") != 0)
        return &cuda_compiler;
#endif
    (void)target;
    return &host_compiler;
}

bool session_gains_by_warming(const char *target)
{
    return compiler_for(target)->prepare;
}

bool session_open(struct session *session, struct error *error)
{
    const char *target = session->target;
    const struct compiler *compiler = compiler_for(target);
    char *identity = NULL;
    size_t size = 0;

    if (session->compiler)
        return true;
    FILE *stream = must_memstream(&identity, &size);
    bool ok = compiler->open(target, stream, error);
    const struct embedded_file *lists[] = {common_headers, compiler->headers};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const struct embedded_file *file = lists[i]; file->name; file++)
            fprintf(stream, "\n%s\n%s", file->name, file->text);
    fprintf(stream, "\n%s\n%s\n", GPUTASK_VERSION, target);
    fclose(stream);
    session->identity = bytes_digest((struct bytes){identity, size});
    free(identity);
    /* Most maps have no loop. */
    if (!session->map_options.count)
        record_put_text(&session->map_options, "--fmad=false");
    session->compiler = ok ? compiler : NULL;
    session->is_spent |= !ok;
    return ok;
}

struct compilation session_compilation(const struct session *session, const struct options *options)
{
    return (struct compilation){
        .target = session->target,
        .source = WORKSPACE_SOURCE,
        .include = session->workspace.include,
        .standard = options->standard,
        .tuning_count = options->tuning.count,
        .tuning = options->tuning.items,
        .memory_limit = session->limits.memory,
    };
}

void session_expect_options(struct session *session, struct bytes map_options)
{
    session->map_options.count = 0;
    memcpy(VECTOR_EXTEND(&session->map_options, map_options.size), map_options.data,
           map_options.size);
}

bool session_prepare(struct session *session)
{
    const struct compiler *compiler = session->compiler;
    struct options options;
    struct error unused;

    if (!compiler || (!session->workspace.is_filled && !compiler->prepare))
        return true;
    if (!workspace_clear(&session->workspace, compiler))
        return false;
    if (options_parse(&options, record_bytes(&session->map_options), &unused) &&
        compiler->prepare) {
        struct compilation map = session_compilation(session, &options);
        compiler->prepare(&map);
    }
    options_free(&options);
    return true;
}
