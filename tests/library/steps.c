/* The steps of random programs as calls of the library. */
#include "tests/library/model.h"

static void check_snapshot(void *context, uint64_t n, const void *data, size_t size)
{
    struct snapshots *snapshots = context;
    REQUIRE(n == snapshots->received && n < snapshots->expected,
            "snapshot %ju came after %zu of %zu", (uintmax_t)n, snapshots->received,
            snapshots->expected);
    REQUIRE(hash_words(data, size / sizeof(uint64_t)) == snapshots->hashes[n],
            "snapshot %ju is wrong", (uintmax_t)n);
    snapshots->received++;
}

static void issue_step(const struct step *step, const struct scope *scope)
{
    static const struct {
        const char *name;
        gputask_mode mode;
    } kernels[] = {
        [MIX] = {"mix", GPUTASK_WRITE},
        [BLEND] = {"blend", GPUTASK_RW},
        [DEPOSIT] = {"deposit", GPUTASK_ACCUMULATE},
        [DECIDE] = {"decide", GPUTASK_WRITE},
        [LOAD] = {"factor", GPUTASK_WRITE},
    };
    const struct array *output = scope->arrays[step->out];
    const struct array *first = scope->arrays[step->a], *second = scope->arrays[step->b];
    gputask_buffer out = output->handles[scope->client];
    gputask_buffer a = first->handles[scope->client], b = second->handles[scope->client];
    gputask_arg salt = gputask_u64(step_salt(step, scope));
    if (step->variable && scope->in_plan)
        salt = gputask_variable(1, salt);

    switch (step->kind) {
    case MIX:
    case BLEND:
    case DEPOSIT:
    case DECIDE:
    case LOAD:
        OK(gputask_launch(gpu, kernel(kernels[step->kind].name), gputask_threads(1, 1),
                          GPUTASK_ARGS(gputask_access(out, kernels[step->kind].mode),
                                       gputask_u64(output->count), gputask_read(a),
                                       gputask_u64(first->count), gputask_read(b),
                                       gputask_u64(second->count), salt)));
        break;
    case NOTE:
        LAUNCH(note, gputask_u64(output->line), gputask_read(a), gputask_u64(first->count), salt,
               gputask_boolean(false), gputask_rw(out));
        break;
    case RECALL:
        LAUNCH(recall, gputask_u64(first->line), gputask_write(out), gputask_u64(output->count),
               salt, gputask_read(a));
        break;
    case MAP:
        OK(gputask_map(gpu, "y[i] = 3 * y[i] + x[i] + salt + i;",
                       GPUTASK_ARGS(gputask_as("y", gputask_rw(out)),
                                    gputask_as("x", gputask_read(a)), gputask_as("salt", salt))));
        break;
    case REDUCE:
        OK(gputask_map(gpu, "total += x[i] ^ salt;",
                       GPUTASK_ARGS(gputask_as("total", gputask_reduce(out, GPUTASK_SUM)),
                                    gputask_as("x", gputask_read(a)), gputask_as("salt", salt))));
        break;
    case ROWS:
        OK(gputask_map_over(
            gpu, 2,
            (uint64_t[]){output->count, first->count < ROW_STEPS ? first->count : ROW_STEPS},
            "o[i] += (x[j] + i) ^ salt;",
            GPUTASK_ARGS(gputask_as("o", gputask_reduce(out, GPUTASK_SUM)),
                         gputask_as("x", gputask_read(a)), gputask_as("salt", salt))));
        break;
    case BINS:
        OK(gputask_map(gpu, "o[(x[i] ^ salt) % o.shape[0]] += x[i] + 1;",
                       GPUTASK_ARGS(gputask_as("o", gputask_reduce(out, GPUTASK_SUM)),
                                    gputask_as("x", gputask_read(a)), gputask_as("salt", salt))));
        break;
    case MERGE:
        OK(gputask_map_over(
            gpu, 1, (uint64_t[]){MERGE_INDICES},
            "atomicAdd(&o[(i * salt >> 32) % o.shape[0]], salt + i);",
            GPUTASK_ARGS(gputask_as("o", gputask_accumulate(out)), gputask_as("salt", salt))));
        break;
    case COPY:
        OK(gputask_copy(gpu, out, a));
        break;
    case FILL:
        OK(gputask_fill(gpu, out, &step->salt));
        break;
    case GEMM:
        OK(gputask_gemm(gpu, 0, 1, a, b, (double)(step->salt % 2), out));
        break;
    case POTRF:
        OK(gputask_fill(gpu, out, &(double){step->may_fail ? -1 : 4}));
        OK(gputask_potrf(gpu, out));
        break;
    case SAVE:
        OK(gputask_save(gpu, a, check_snapshot, step->snapshots));
        break;
    case REPEAT:
        OK(gputask_repeat_begin(gpu, step->passes));
        break;
    case WHILE:
        OK(gputask_while_begin(gpu, a, step->passes,
                               step->may_fail ? 0 : GPUTASK_CONTINUE_ON_LIMIT));
        break;
    }
}

void steps_issue(const struct step *steps, size_t length, const struct scope *scope)
{
    for (const struct step *step = steps; step < steps + length; step += 1 + step->length) {
        issue_step(step, scope);
        if (step->kind >= REPEAT) {
            steps_issue(step + 1, step->length, scope);
            OK(gputask_loop_end(gpu));
        }
    }
}
