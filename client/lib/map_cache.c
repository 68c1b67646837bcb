/* A hash table of the maps that have been sent, each with a small id. When the ids run out, the
 * oldest definition is replaced. */
#include "client/lib/map_cache.h"

#include <stdlib.h>

#include "client/lib/buffer.h"
#include "client/lib/requests.h"

enum { BUCKET_BITS = 10 };

struct operand {
    uint8_t type, rank, mode, reduction;
};

/* Its key is the rank, the body, and each operand followed by its name. */
struct definition {
    LIST_ENTRY(definition) link;
    uint32_t id;
    size_t key_size;
    unsigned char key[];
};

struct map_cache {
    LIST_HEAD(bucket, definition) buckets[1 << BUCKET_BITS];
    struct definition *definitions[WIRE_MAX_MAPS]; /* By id - 1. */
    uint32_t last_id;
    unsigned char *key; /* Of the map that is being looked up. */
    size_t key_size, key_capacity;
};

static struct operand operand_of(const gputask_client *client, const gputask_arg *arg)
{
    if (arg->kind == GPUTASK_ARG_SCALAR)
        return (struct operand){.type = arg->type};

    const struct buffer *buffer = table_find(&client->buffers, arg->buffer.id);
    return (struct operand){
        .type = (uint8_t)buffer->layout.type,
        .rank = (uint8_t)buffer->layout.rank,
        .mode = arg->mode,
        .reduction = arg->mode == GPUTASK_REDUCE ? arg->reduction : 0,
    };
}

static bool make_key(gputask_client *client, const char *body, uint32_t rank,
                     const gputask_arg *args, size_t count)
{
    struct map_cache *cache = client->maps;
    size_t body_size = strlen(body) + 1;
    size_t bound = 1 + body_size + count * (sizeof(struct operand) + WIRE_MAX_NAME + 1);

    if (body_size - 1 > WIRE_MAX_BODY)
        return error_set(&client->error, GPUTASK_LIMIT, "the body is past the limit of %d bytes",
                         WIRE_MAX_BODY);
    if (!cache->key || bound > cache->key_capacity) {
        unsigned char *key = realloc(cache->key, bound);
        if (!key)
            return error_no_memory(&client->error);
        cache->key = key;
        cache->key_capacity = bound;
    }

    cache->key[0] = (unsigned char)rank;
    char *end = mempcpy(cache->key + 1, body, body_size);
    for (size_t i = 0; i < count; i++) {
        struct operand operand = operand_of(client, &args[i]);
        end = mempcpy(end, &operand, sizeof operand);
        end = stpcpy(end, map_operand_name(&args[i], operand.type)) + 1;
    }
    cache->key_size = (size_t)(end - (char *)cache->key);
    return true;
}

/* Fibonacci hashing, a word at a time. */
static struct bucket *bucket_of_key(struct map_cache *cache)
{
    uint64_t hash = 0, word;

    for (size_t i = 0; i < cache->key_size; i += sizeof word) {
        word = 0;
        if (cache->key_size - i >= sizeof word)
            memcpy(&word, cache->key + i, sizeof word);
        else
            memcpy(&word, cache->key + i, cache->key_size - i);
        hash = (hash ^ hash >> 32 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return &cache->buckets[hash >> (64 - BUCKET_BITS)];
}

static bool send_definition(gputask_client *client, uint32_t id, const char *body, uint32_t rank,
                            const gputask_arg *args, size_t count)
{
    Wire__MapDefine message = WIRE__MAP_DEFINE__INIT;
    struct origin origin;

    if (!client_locate(client, &origin))
        return false;
    Wire__MapOperand *operands = calloc(count + 1, sizeof *operands);
    Wire__MapOperand **list = calloc(count + 1, sizeof(Wire__MapOperand *));

    for (size_t i = 0; operands && list && i < count; i++) {
        struct operand operand = operand_of(client, &args[i]);

        wire__map_operand__init(&operands[i]);
        operands[i].name = (char *)map_operand_name(&args[i], operand.type);
        operands[i].type = operand.type;
        operands[i].rank = operand.rank;
        operands[i].mode = operand.mode;
        operands[i].reduction = operand.reduction;
        list[i] = &operands[i];
    }
    message.id = id;
    message.origin = origin.text;
    message.body = (char *)body;
    message.rank = rank;
    message.n_operands = count;
    message.operands = list;

    bool sent = operands && list ? request(client, WIRE__REQUEST__REQUEST_MAP_DEFINE, &message.base)
                                 : error_no_memory(&client->error);
    free(list);
    free(operands);
    return sent;
}

static void remember(struct map_cache *cache, struct bucket *bucket, struct definition *definition)
{
    struct definition **place = &cache->definitions[definition->id - 1];

    if (*place) {
        LIST_REMOVE(*place, link);
        free(*place);
    }
    *place = definition;
    definition->key_size = cache->key_size;
    memcpy(definition->key, cache->key, cache->key_size);
    LIST_INSERT_HEAD(bucket, definition, link);
    cache->last_id = definition->id;
}

uint32_t map_cache_define(gputask_client *client, const char *body, uint32_t rank,
                          const gputask_arg *args, size_t count)
{
    struct definition *definition;

    if (client->maps_are_stale) {
        map_cache_free(client->maps);
        client->maps = NULL;
        client->maps_are_stale = false;
    }
    if (!client->maps && !(client->maps = calloc(1, sizeof *client->maps)))
        return error_no_memory(&client->error);
    if (!make_key(client, body, rank, args, count))
        return 0;

    struct map_cache *cache = client->maps;
    struct bucket *bucket = bucket_of_key(cache);
    LIST_FOREACH (definition, bucket, link)
        if (definition->key_size == cache->key_size &&
            memcmp(definition->key, cache->key, cache->key_size) == 0)
            return definition->id;

    definition = malloc(sizeof *definition + cache->key_size);
    if (!definition)
        return error_no_memory(&client->error);
    definition->id = cache->last_id % WIRE_MAX_MAPS + 1;
    if (!send_definition(client, definition->id, body, rank, args, count)) {
        free(definition);
        return 0;
    }
    remember(cache, bucket, definition);
    return definition->id;
}

void map_cache_free(struct map_cache *cache)
{
    if (!cache)
        return;
    for (size_t i = 0; i < WIRE_MAX_MAPS; i++)
        free(cache->definitions[i]);
    free(cache->key);
    free(cache);
}
