#include "daemon/compile/source.h"

#include <stdlib.h>
#include <strings.h>

#include "common/util.h"

static enum format format_of(const char *name)
{
    static const char *const endings[] = {[FORMAT_CUDA] = ".cu",
                                          [FORMAT_PTX] = ".ptx",
                                          [FORMAT_CUBIN] = ".cubin",
                                          [FORMAT_FATBIN] = ".fatbin"};
    const char *ending = strrchr(name, '.');

    for (enum format format = FORMAT_CUDA; ending && format < COUNT_OF(endings); format++)
        if (strcasecmp(ending, endings[format]) == 0)
            return format;
    return FORMAT_UNKNOWN;
}

record source_pack(const struct program_source *given)
{
    record packed = {0}, options = {0};

    for (size_t i = 0; i < given->option_count; i++)
        record_put_text(&options, given->options[i]);
    record_put_number(&packed, format_of(given->name));
    record_put_number(&packed, given->generated);
    record_put(&packed, options.items, options.count);
    record_put(&packed, given->data, given->size);
    record_put_text(&packed, given->alternative ? given->alternative : "");
    for (size_t i = 0; i < given->header_count; i++) {
        record_put_text(&packed, given->headers[i].name);
        record_put(&packed, given->headers[i].data, given->headers[i].size);
    }
    free(options.items);
    return packed;
}

struct source source_unpack(const char *name, struct bytes packed)
{
    struct source source = {.name = name, .packed = packed};

    source.format = (enum format)record_take_number(&packed);
    source.generated = record_take_number(&packed);
    source.options = record_take(&packed);
    source.text = record_take(&packed);
    source.alternative = record_take(&packed);
    source.headers = packed;
    return source;
}
