#include "client/cli/drawing/drawing.h"

#include <stdlib.h>

#include "client/job/text.h"

enum { LONGEST_TEXT = 48 /* In characters. */ };

struct drawing {
    FILE *out;
    struct steps steps;
    struct boxes boxes;
    struct arrows arrows;
};

/* Within an HTML-like label, where Graphviz still takes a backslash for an escape. */
static void put_text(FILE *out, const char *raw)
{
    char *text = text_escape(raw, TEXT_ONE_LINE);
    size_t characters = 0;

    for (const char *next = text; *next; next++) {
        if ((*next & 0xc0) != 0x80 && ++characters > LONGEST_TEXT) {
            fputs("…", out);
            break;
        }
        if (*next == '\\')
            fputs("\\\\", out);
        else if (strchr("<>&\"[]", *next))
            fprintf(out, "&#%d;", *next);
        else
            fputc(*next, out);
    }
    /* Graphviz refuses an element without text. */
    if (strspn(text, " ") == strlen(text))
        fputs("&#160;", out);
    free(text);
}

/* A label of a title and a detail. Graphviz sets lines of two sizes too close, unlike rows. */
#define TITLE "<<table border=\"0\" cellspacing=\"0\" cellpadding=\"1\"><tr><td>"
#define DETAIL "</td></tr><tr><td><font point-size=\"9\" color=\"#555555\">"
#define END "</font></td></tr></table>>"

static const char *noun_of(const struct box *box)
{
    return box->kind == STEP_INPUT || box->kind == STEP_OUTPUT ? "buffers" : "tasks";
}

static void put_box_label(const struct drawing *drawing, const struct box *box)
{
    const struct step *first = &drawing->steps.list.items[box->first_step];
    const struct step *last = &drawing->steps.list.items[box->last_step];
    FILE *out = drawing->out;

    fputs(TITLE, out);
    if (box->first_step == box->last_step) {
        put_text(out, first->title);
        fputs(DETAIL, out);
        put_text(out, first->detail);
    } else if (drawing->boxes.folding == FOLD_RUNS) {
        fprintf(out, "%zu %s" DETAIL "from ", box->count, noun_of(box));
        put_text(out, first->title);
        fputs("<br/>to ", out);
        put_text(out, last->title);
    } else {
        char *pattern = title_pattern(first->title);

        put_text(out, strcmp(first->title, last->title) == 0 ? first->title : pattern);
        fprintf(out, DETAIL "%zu %s", box->count, noun_of(box));
        free(pattern);
    }
    fputs(END, out);
}

static void put_box(const struct drawing *drawing, size_t index, int indent)
{
    static const char *const looks[] = {
        [STEP_INPUT] = ", shape=note, style=filled, fillcolor=\"#eeeeee\"",
        [STEP_TASK] = "",
        [STEP_TEST] = ", shape=hexagon, margin=0, style=filled, fillcolor=\"#fde9c0\"",
        [STEP_OUTPUT] = ", shape=note, style=filled, fillcolor=\"#dff0d8\"",
    };
    const struct box *box = &drawing->boxes.list.items[index];

    fprintf(drawing->out, "%*sn%zu [label=", indent, "", index);
    put_box_label(drawing, box);
    fprintf(drawing->out, "%s%s];\n", looks[box->kind], box->count > 1 ? ", peripheries=2" : "");
}

static size_t group_of(const struct drawing *drawing, size_t box)
{
    return drawing->boxes.folding == FOLD_NOTHING && box < drawing->boxes.list.count
               ? drawing->steps.list.items[drawing->boxes.list.items[box].first_step].group
               : 0;
}

/* Within the frame of its group, if it can be fused. */
static void put_framed_box(const struct drawing *drawing, size_t index, int indent)
{
    size_t group = group_of(drawing, index);

    if (group && group != group_of(drawing, index - 1))
        fprintf(drawing->out,
                "%*ssubgraph cluster_fused_%zu {\n%*slabel=fused; labeljust=l; "
                "style=\"rounded,dashed\"; color=\"#2b6cb0\"; fontcolor=\"#2b6cb0\";\n",
                indent, "", group, indent + 2, "");
    put_box(drawing, index, group ? indent + 2 : indent);
    if (group && group != group_of(drawing, index + 1))
        fprintf(drawing->out, "%*s}\n", indent, "");
}

/* Writes the boxes of a loop and the loops inside it, and returns the first loop after those. */
static size_t put_loop(const struct drawing *drawing, size_t index, int indent)
{
    const struct steps *steps = &drawing->steps;
    size_t next = index + 1;

    for (size_t i = 0; i < drawing->boxes.list.count; i++)
        if (drawing->boxes.list.items[i].loop == index)
            put_framed_box(drawing, i, indent);
    while (drawing->boxes.folding != FOLD_RUNS && next < steps->loops.count &&
           steps->loops.items[next].parent == index) {
        fprintf(drawing->out, "%*ssubgraph cluster_%zu {\n%*slabel=<", indent, "", next, indent + 2,
                "");
        put_text(drawing->out, steps->loops.items[next].title);
        fputs(">; labeljust=l; style=\"rounded,filled\"; color=\"#b36b00\"; "
              "fontcolor=\"#b36b00\"; fillcolor=\"#fffaf0\";\n",
              drawing->out);
        next = put_loop(drawing, next, indent + 2);
        fprintf(drawing->out, "%*s}\n", indent, "");
    }
    return next;
}

/* Whether the box at one of its ends has the name of the buffer already. */
static bool needs_no_label(const struct drawing *drawing, const struct arrow *arrow)
{
    const struct box *boxes = drawing->boxes.list.items;

    return boxes[arrow->tail].kind == STEP_INPUT || boxes[arrow->head].kind == STEP_OUTPUT ||
           arrow->kind == ARROW_ORDER;
}

static void put_arrow(const struct drawing *drawing, const struct arrow *arrow)
{
    static const char *const looks[] = {
        [ARROW_DATA] = "style=solid",
        [ARROW_ORDER] = "style=dashed",
        [ARROW_CARRIED] = "dir=back, color=\"#b36b00\", fontcolor=\"#b36b00\"",
    };
    bool back = arrow->kind == ARROW_CARRIED; /* Reversed, it keeps the pass in order. */
    FILE *out = drawing->out;

    fprintf(out, "  n%zu -> n%zu [%s", back ? arrow->head : arrow->tail,
            back ? arrow->tail : arrow->head, looks[arrow->kind]);
    if (!needs_no_label(drawing, arrow)) {
        fputs(", label=<", out);
        for (size_t i = 0; i < arrow->buffer_count; i++) {
            fputs(i > 0 ? ", " : " ", out);
            put_text(out, drawing->steps.job->buffers.items[arrow->buffers[i]].name->text);
        }
        fputs(arrow->has_more ? ", …>" : ">", out);
    }
    fputs("];\n", out);
}

static void put_caption(const struct drawing *drawing)
{
    static const char *const notes[] = {
        [FOLD_NOTHING] = "",
        [FOLD_PARALLEL] = "; like tasks that can overlap share a box",
        [FOLD_ALIKE] = "; like tasks share a box",
        [FOLD_RUNS] = "; a box is a run of them, and loops are not shown",
    };
    const struct job *job = drawing->steps.job;

    fputs("  label=" TITLE, drawing->out);
    put_text(drawing->out, job->name ? job->name : basename(job->path));
    fprintf(drawing->out, DETAIL "%zu task%s%s%s" END ";\n", job->task_count,
            job->task_count == 1 ? "" : "s", notes[drawing->boxes.folding],
            drawing->arrows.thinned ? "; implied arrows are left out" : "");
}

void dot_write(FILE *out, const struct job *job, size_t most_boxes)
{
    struct drawing drawing = {.out = out};

    steps_build(&drawing.steps, job);
    boxes_build(&drawing.boxes, &drawing.steps, most_boxes);
    arrows_build(&drawing.arrows, &drawing.steps, &drawing.boxes);

    fputs("digraph job {\n"
          "  graph [fontname=Helvetica, fontsize=12, labelloc=t, ranksep=0.25, pad=0.2];\n"
          "  node [fontname=Helvetica, fontsize=12, shape=box, style=\"rounded,filled\",\n"
          "        color=\"#555555\", fillcolor=\"#dbe9f6\"];\n"
          "  edge [fontname=Helvetica, fontsize=10, color=\"#555555\", arrowsize=0.7];\n",
          out);
    put_loop(&drawing, 0, 2);
    for (size_t i = 0; i < drawing.arrows.list.count; i++)
        put_arrow(&drawing, &drawing.arrows.list.items[i]);
    put_caption(&drawing);
    fputs("}\n", out);

    arrows_free(&drawing.arrows);
    boxes_free(&drawing.boxes);
    steps_free(&drawing.steps);
}
