#include "client/runner/terminal.h"

#include "client/job/element.h"
#include "client/job/text.h"
#include "common/must.h"
#include "common/types.h"

/* Terminals act on some control characters that JSON would leave as they are. The reals are
 * measurements: a buffer's values, which need every digit, go through report_array(). */
static const size_t json_flags = JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15);

json_t *report_string(const char *text)
{
    char *valid = text_escape(text, TEXT_KEEP_ALL);
    json_t *string = must(json_string(valid));

    free(valid);
    return string;
}

/* DEL is the one control character that jansson leaves. It can stand only within a string. */
static int write_json(const char *text, size_t size, void *out)
{
    for (size_t i = 0; i < size; i++)
        if ((text[i] == '\x7f' ? fputs("\\u007F", out) : fputc(text[i], out)) == EOF)
            return -1;
    return 0;
}

void report_json_to(FILE *out, json_t *value)
{
    json_dump_callback(must(value), write_json, out, json_flags);
    json_decref(value);
}

void report_json(json_t *value)
{
    report_json_to(stdout, value);
    putchar('\n');
}

/* Returns the element after those that it printed. */
static const char *report_axis(FILE *out, const gputask_layout *layout, uint32_t axis,
                               const char *data, bool json)
{
    if (axis == layout->rank) {
        struct element_text element = element_format(layout->type, data);

        fprintf(out, json && !element.finite ? "\"%s\"" : "%s", element.text);
        return data + type_size(layout->type);
    }
    fputc('[', out);
    for (uint64_t i = 0; i < layout->shape[axis] && !ferror(out); i++) {
        if (i > 0)
            fputs(", ", out);
        data = report_axis(out, layout, axis + 1, data, json);
    }
    fputc(']', out);
    return data;
}

void report_array(FILE *out, const gputask_layout *layout, const void *data, bool json)
{
    report_axis(out, layout, 0, data, json);
}

void report_written(const char *path, FILE *notes)
{
    char *text = text_escape(path, TEXT_ONE_LINE);

    fprintf(notes, "Wrote %s\n", text);
    free(text);
}

static const char *state_of(const struct failure *failure)
{
    switch (failure->status) {
    case GPUTASK_CANCELLED:
        return "CANCELLED";
    case GPUTASK_TIMEOUT:
        return "TIMEOUT";
    case GPUTASK_LOST:
        return "LOST";
    default:
        return "FAILED";
    }
}

const char *report_code(const struct failure *failure)
{
    if (failure->exit_status == EX_USAGE)
        return "usage";
    if (failure->exit_status == EX_CANTCREAT)
        return "cannot-write";
    return gputask_status_name(failure->status);
}

json_t *report_of_failure(const struct failure *failure)
{
    return must(json_pack("{ss s{ss so}}", "state", state_of(failure), "error", "code",
                          report_code(failure), "message", report_string(failure->text)));
}

void report_failure(const struct failure *failure, bool json)
{
    fprintf(stderr, "gputask: %s%s", failure->text,
            text_ends_with(failure->text, "\n") ? "" : "\n");
    if (json)
        report_json(report_of_failure(failure));
}
