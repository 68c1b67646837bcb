#include "daemon/supervisor/base/base.h"

#include <string.h>

json_t *text_value(const char *text)
{
    json_t *value = json_string(text);
    if (value)
        return value;

    char *ascii = must(strdup(text));
    for (char *c = ascii; *c; c++)
        if (*c & 0x80)
            *c = '?';
    value = json_string(ascii);
    free(ascii);
    return value;
}
