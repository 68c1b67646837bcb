/* A client's maps, as the files that define, run and fuse them see them. */
#ifndef WORKER_REQUESTS_MAPS_H
#define WORKER_REQUESTS_MAPS_H

#include "common/maps/fusion.h"
#include "daemon/worker/requests/handlers.h"

#define UNNAMED UINT32_MAX

struct map {
    struct map_definition definition; /* Of the operands that the body sees. */
    char *body;                       /* As it was written. */
    struct map_scan scan;
    struct map_flow flow;
    unsigned hash; /* Of the body. */
    /* `code` checks only the subscripts that shapes cannot prove safe. `checking_code` checks all,
     * for runs whose shapes do not prove the rest. It is NULL if there is no such rest. */
    struct map_code *code, *checking_code;
    struct reducer *reducer; /* NULL unless it reduces into arrays, or can. */
    VECTOR(char) names;      /* Of the buffers of the mapping half, each with its NUL. */
    struct error *refusal;   /* Why it has no code. */
    gputask_layout scratch;
    char *origin; /* Where the client's program defined it, or empty. */
    size_t operand_count;
    struct operand {
        struct map_operand declared;
        uint32_t seen; /* Its index in the definition. */
    } operands[];
};

/* Into a scalar. Those are not among the buffers of the mapping half. */
static inline bool is_reduced(const struct operand *operand)
{
    return operand->declared.mode == GPUTASK_REDUCE && operand->declared.rank == 0 &&
           operand->seen != UNNAMED;
}

/* map_create.c */
/* Copies the definition, in which an operand that the body does not see has an empty name. */
struct map *map_create(struct connection *connection, const struct map_definition *declared,
                       const char *origin);
void map_free(struct connection *connection, struct map *map);

/* map_runs.c */
struct map_run {
    const struct map *map;
    const uint64_t *over;
    struct buffer *const *buffers; /* For each operand. */
    const union map_value *values; /* For each that the body sees. */
    size_t variable_count;
    const uint32_t
        *variables;         /* That many words, in pairs of a variable's number and its operand. */
    struct buffer *scratch; /* For its reductions, or NULL for a new one. */
    bool is_proved;         /* It needs `code`, and not `checking_code`. */
    bool may_fuse, swaps;
};

/* Adds its launches. `code` is what map_code_use() has given for it. */
void map_add_run(struct connection *connection, const struct map_run *run,
                 const struct map_code *code);
/* The decoder's `map_launch`, for the code's kernel or its fold. It has no uses yet. */
struct launch map_make_launch(struct decoder *decoder, const struct map_run *run,
                              const struct map_code *code, bool folding);
void map_refuse_run(struct connection *connection, const struct map_run *run,
                    const struct error *error);

/* reducer.c */
/* For a map that has its code. NULL if it never needs one. */
struct reducer *reducer_create(const struct map *map);
/* Takes NULL. */
void reducer_free(struct connection *connection, struct reducer *reducer);
/* Adds the launches of a run, or returns false if it should be an ordinary map, which one that
 * reduces into an array never should. `proved` says that its plain subscripts need no checks. */
bool reducer_add_run(struct connection *connection, const struct map_run *run, bool proved);

/* fused_maps.c */
/* What the engine keeps of a run that may be fused. The map's body sees all its operands. */
struct kept_run {
    const struct map *map;
    const struct map_code *code; /* One of its two. */
    uint64_t freed_maps; /* The connection's count. If that has changed, the map may be gone. */
    struct buffer *scratch;
    union map_value values[]; /* One for each operand, and then the range as scalars. */
};

void fused_maps_forget(struct connection *connection);

/* temporaries.c */
/* Where a long row of maps is cut into groups: between two formulas, if there is such a place. */
size_t temporaries_best_end(const struct fusion *fusion);
/* Leaves unstored what nothing can use afterwards. `holders` is as in a fusion_offer. */
void temporaries_drop(struct fusion *fusion, size_t holders);

#endif
