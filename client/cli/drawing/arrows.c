/* Dependencies are found between boxes, and never between steps, so that m readers after n
 * accumulations do not cost m n. */
#include "client/cli/drawing/drawing.h"

#include <stdlib.h>

#include "common/access.h"
#include "common/util.h"

enum { CROWDED_ARROWS_PER_BOX = 3, WORD_BITS = 64 };

typedef VECTOR(size_t) box_set;

/* A buffer's uses form phases. The uses within one phase, such as several reads, may run in any
 * order. */
struct phases {
    gputask_mode mode;
    box_set current, previous;
    box_set writers;    /* Of the last phase before the current one that wrote. */
    size_t last_write;  /* A step, from 1. */
    size_t written_for; /* The loop whose second pass has written the buffer. */
};

struct finder {
    const struct steps *steps;
    const struct boxes *boxes;
    struct arrows *arrows;
    struct phases *phases;
    uint32_t *slots; /* By tail, head and whether it is carried: an arrow, from 1. */
};

static uint32_t *slot_of(const struct finder *finder, size_t tail, size_t head, bool carried)
{
    return &finder->slots[(tail * finder->boxes->list.count + head) * 2 + carried];
}

static void carry(struct arrow *arrow, size_t buffer)
{
    for (size_t i = 0; i < arrow->buffer_count; i++)
        if (arrow->buffers[i] == buffer)
            return;
    if (arrow->buffer_count < ARROW_NAMES)
        arrow->buffers[arrow->buffer_count++] = buffer;
    else
        arrow->has_more = true;
}

static void join(struct finder *finder, size_t tail, size_t head, enum arrow_kind kind,
                 size_t buffer)
{
    uint32_t *slot = slot_of(finder, tail, head, kind == ARROW_CARRIED);

    if (tail == head)
        return;
    if (!*slot) {
        VECTOR_PUSH(&finder->arrows->list, (struct arrow){tail, head, .kind = kind});
        *slot = (uint32_t)finder->arrows->list.count;
    }
    if (kind != ARROW_ORDER) {
        finder->arrows->list.items[*slot - 1].kind = kind;
        carry(&finder->arrows->list.items[*slot - 1], buffer);
    }
}

static void join_all(struct finder *finder, const box_set *tails, size_t head, enum arrow_kind kind,
                     size_t buffer)
{
    for (size_t i = 0; i < tails->count; i++)
        join(finder, tails->items[i], head, kind, buffer);
}

static void copy_set(box_set *to, const box_set *from)
{
    to->count = 0;
    for (size_t i = 0; i < from->count; i++)
        VECTOR_PUSH(to, from->items[i]);
}

static void add_use(struct finder *finder, size_t step, const struct use *use)
{
    struct phases *phases = &finder->phases[use->buffer];
    size_t box = finder->boxes->of_step[step];

    if (!modes_share(phases->mode, use->mode)) {
        copy_set(&phases->previous, &phases->current);
        if (phases->mode != GPUTASK_READ)
            copy_set(&phases->writers, &phases->current);
        phases->current.count = 0;
        phases->mode = use->mode;
    }
    if (use->mode != GPUTASK_READ)
        phases->last_write = step + 1;
    for (size_t i = phases->current.count; i-- > 0;)
        if (phases->current.items[i] == box)
            return;
    VECTOR_PUSH(&phases->current, box);
    join_all(finder, &phases->previous, box, ARROW_ORDER, use->buffer);
    if (use->mode != GPUTASK_WRITE)
        join_all(finder, &phases->writers, box, ARROW_DATA, use->buffer);
}

/* Goes through a loop that has just ended as its second pass would. */
static void add_carried(struct finder *finder, size_t index)
{
    const struct steps *steps = finder->steps;
    const struct loop *loop = &steps->loops.items[index];

    for (size_t i = loop->first_step; i < loop->end_step; i++) {
        const struct step *step = &steps->list.items[i];

        for (size_t at = step->first_use; at < step->first_use + step->use_count; at++) {
            const struct use *use = &steps->uses.items[at];
            struct phases *phases = &finder->phases[use->buffer];
            bool commutes = use->mode != GPUTASK_READ && modes_share(phases->mode, use->mode);

            if (phases->last_write <= loop->first_step || phases->written_for == index)
                continue;
            if (use->mode != GPUTASK_WRITE && !commutes)
                join_all(finder, phases->mode == GPUTASK_READ ? &phases->writers : &phases->current,
                         finder->boxes->of_step[i], ARROW_CARRIED, use->buffer);
            if (use->mode != GPUTASK_READ)
                phases->written_for = index;
        }
    }
}

static void add_step(struct finder *finder, size_t index)
{
    const struct steps *steps = finder->steps;
    const struct step *step = &steps->list.items[index];
    const size_t *box_of = finder->boxes->of_step;

    for (size_t at = step->first_use; at < step->first_use + step->use_count; at++)
        add_use(finder, index, &steps->uses.items[at]);
    if (finder->boxes->folding == FOLD_RUNS)
        return;
    for (size_t at = step->loop; at; at = steps->loops.items[at].parent) {
        const struct loop *loop = &steps->loops.items[at];
        const struct step *first = &steps->list.items[loop->first_step];

        if (first->kind == STEP_TEST && first->loop == at)
            join(finder, box_of[loop->first_step], box_of[index], ARROW_ORDER, 0);
        if (loop->end_step == index + 1)
            add_carried(finder, at);
    }
}

/* Marks with SIZE_MAX for a head the arrows that a longer path implies. Only arrows toward later
 * boxes count, since those form no cycle. */
static void mark_implied(struct finder *finder)
{
    struct arrows *arrows = finder->arrows;
    size_t count = finder->boxes->list.count, words = howmany(count, WORD_BITS), data = 0;
    uint64_t *reached = must(calloc(count * words + 1, sizeof *reached));

    for (size_t i = 0; i < arrows->list.count; i++)
        data += arrows->list.items[i].kind == ARROW_DATA;
    for (size_t tail = count; tail-- > 0;) {
        uint64_t *row = &reached[tail * words];

        for (size_t head = tail + 1; head < count; head++) {
            uint32_t slot = *slot_of(finder, tail, head, false);
            struct arrow *arrow = slot ? &arrows->list.items[slot - 1] : NULL;
            uint64_t bit = UINT64_C(1) << head % WORD_BITS;

            if (arrow && !(row[head / WORD_BITS] & bit)) {
                row[head / WORD_BITS] |= bit;
                for (size_t i = 0; i < words; i++)
                    row[i] |= reached[head * words + i];
            } else if (arrow &&
                       (arrow->kind == ARROW_ORDER || data > CROWDED_ARROWS_PER_BOX * count)) {
                arrows->thinned |= arrow->kind == ARROW_DATA;
                arrow->head = SIZE_MAX;
            }
        }
    }
    free(reached);
}

void arrows_build(struct arrows *arrows, const struct steps *steps, const struct boxes *boxes)
{
    size_t buffers = steps->job->buffers.count, kept = 0;
    struct finder finder = {
        .steps = steps,
        .boxes = boxes,
        .arrows = arrows,
        .phases = must(calloc(buffers + 1, sizeof *finder.phases)),
        .slots = must(calloc(boxes->list.count * boxes->list.count * 2 + 1, sizeof *finder.slots)),
    };

    *arrows = (struct arrows){0};
    for (size_t i = 0; i < steps->list.count; i++)
        add_step(&finder, i);
    mark_implied(&finder);
    for (size_t i = 0; i < arrows->list.count; i++)
        if (arrows->list.items[i].head != SIZE_MAX)
            arrows->list.items[kept++] = arrows->list.items[i];
    arrows->list.count = kept;

    for (size_t i = 0; i < buffers; i++) {
        free(finder.phases[i].current.items);
        free(finder.phases[i].previous.items);
        free(finder.phases[i].writers.items);
    }
    free(finder.phases);
    free(finder.slots);
}

void arrows_free(struct arrows *arrows)
{
    free(arrows->list.items);
}
