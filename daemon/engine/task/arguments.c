/* Compares a launch's arguments with its kernel's parameters, and converts numbers. */
#include <stdio.h>

#include "common/number.h"
#include "common/type_set.h"
#include "common/types.h"
#include "daemon/engine/task/internal.h"

static struct address_use address_use_of(const struct gputask_value *value)
{
    type_set types = value->kind == GPUTASK_VALUE_POINTER ? value->types : 0;

    return (struct address_use){types, type_set_for_pointer(types), value->read_only};
}

/* Plain bytes will do for anything of their size. */
static uint32_t kinds_of(const struct gputask_value *value)
{
    uint32_t kinds = 1 << ARGUMENT_BYTES;

    if (value->kind != GPUTASK_VALUE_NUMBER)
        kinds |= 1 << ARGUMENT_ADDRESS;
    if (value->kind != GPUTASK_VALUE_POINTER)
        kinds |= value->types ? type_set_with_equivalents(value->types) : TYPE_SET_ALL;
    /* A struct that has no 64-bit word cannot stand for an address. */
    if (value->kind == GPUTASK_VALUE_OTHER && value->types && !type_set_holds_address(value->types))
        kinds &= ~(1U << ARGUMENT_ADDRESS);
    return kinds;
}

/* A binary's mangled name may not match its kernel, so sizes are compared too. */
static bool has_size(const struct gputask_value *value, uint32_t size)
{
    if (value->kind == GPUTASK_VALUE_NUMBER)
        return type_size(type_set_first(value->types)) == size;
    return value->kind == GPUTASK_VALUE_OTHER || size == sizeof(device_address);
}

void expected_init(struct expected *expected, const struct code *code)
{
    static const struct gputask_parameter unknown;
    const struct device_function *function = code->function;
    size_t count = function->parameter_count, size = 0;

    for (size_t i = 0; i < count; i++)
        size += function->parameter_sizes[i];
    expected->parameters = must(calloc(count + 1, sizeof *expected->parameters));
    expected->kinds = must(calloc(count + 1, sizeof *expected->kinds));
    expected->addresses = must(calloc(size + 1, sizeof *expected->addresses));

    struct address_use *uses = expected->addresses;
    for (size_t i = 0; i < count; uses += size, i++) {
        size = function->parameter_sizes[i];
        const struct gputask_parameter *parameter =
            code->parameter_count >= count && has_size(&code->parameters[i].whole, (uint32_t)size)
                ? &code->parameters[i]
                : &unknown;
        expected->parameters[i] = parameter->whole;
        expected->kinds[i] = kinds_of(&parameter->whole);
        for (size_t offset = 0; offset < size; offset++)
            uses[offset] = address_use_of(&parameter->whole);
        for (size_t j = 0; j < parameter->field_count; j++) {
            const struct gputask_field_run *run = &parameter->fields[j];
            for (size_t k = 0, offset = run->offset; k < run->count && offset < size;
                 k++, offset += sizeof(device_address))
                uses[offset] = address_use_of(&run->value);
        }
    }
}

void expected_free(struct expected *expected)
{
    free(expected->parameters);
    free(expected->kinds);
    free(expected->addresses);
}

struct phrase {
    char text[160];
};

/* Such as "double * (a buffer of f64)". */
static struct phrase describe_parameter(unsigned kind, type_set types)
{
    struct phrase phrase;
    char names[96] = "", *end = names;

    for (type_set rest = types; rest; rest &= rest - 1)
        end += sprintf(end, "%s%s", end > names ? " and " : "", type_name(type_set_first(rest)));
    const char *name = !types                ? NULL
                       : types & (types - 1) ? "struct"
                                             : type_c_name(type_set_first(types));
    if (kind == GPUTASK_VALUE_POINTER && !name)
        snprintf(phrase.text, sizeof phrase.text, "a pointer (a buffer)");
    else if (kind == GPUTASK_VALUE_POINTER)
        snprintf(phrase.text, sizeof phrase.text, "%s * (a buffer of %s)", name, names);
    else if (kind == GPUTASK_VALUE_NUMBER)
        snprintf(phrase.text, sizeof phrase.text, "%s (a scalar %s)", name, names);
    else
        snprintf(phrase.text, sizeof phrase.text, "a struct of %s", names);
    return phrase;
}

static gputask_type type_of_buffer_at(const struct task *task, uint32_t position)
{
    for (uint32_t i = 0; i < task->access_count; i++)
        if (task->accesses[i].position == position)
            return task->accesses[i].buffer->layout.type;
    return GPUTASK_TOKEN;
}

static struct variable *variable_at(const struct task *task, uint32_t position)
{
    struct launch_task *launch = launch_of(task);
    for (uint32_t i = 0; i < launch->variable_count; i++)
        if (launch->variables[i].value == position)
            return &launch->variables[i];
    return NULL;
}

/* Gives argument `index` other bytes, and moves all that follows it. */
static void replace(struct task *task, uint32_t index, uint32_t position, uint64_t bits,
                    uint32_t size)
{
    struct launch_task *launch = launch_of(task);
    uint32_t old_size = argument_size(launch->sizes[index]), end = position + old_size;
    unsigned char *values = launch->values;

    memmove(values + position + size, values + end, launch->size - end);
    memcpy(values + position, &bits, size);
    launch->sizes[index] = size;
    launch->size += size - old_size;
    for (uint32_t i = 0; i < task->access_count; i++)
        if (task->accesses[i].position >= end && task->accesses[i].position != NOT_PASSED)
            task->accesses[i].position += size - old_size;
    for (uint32_t i = 0; i < launch->variable_count; i++)
        if (launch->variables[i].value >= end)
            launch->variables[i].value = launch->variables[i].value + size - old_size;
}

/* For an argument that its parameter does not take as it is. */
static bool convert(struct task *task, uint32_t index, uint32_t position, struct error *error)
{
    struct launch_task *launch = launch_of(task);
    const struct gputask_value *parameter = &launch->kernel->expected.parameters[index];
    struct variable *variable = variable_at(task, position);
    uint32_t type = argument_type(launch->sizes[index]);
    uint32_t size = argument_size(launch->sizes[index]);
    bool is_address = type == ARGUMENT_ADDRESS;
    uint64_t bits = 0;

    if (size == 0 || size != (is_address ? sizeof(device_address) : type_size(type)))
        return error_set(error, GPUTASK_INVALID, "argument %u has no type of its size", index + 1);
    memcpy(&bits, launch->values + position, size);
    if (!is_address && parameter->kind == GPUTASK_VALUE_NUMBER) {
        gputask_type wanted = type_set_first(parameter->types);
        if (!number_convert(&bits, type, wanted))
            return number_refuse("argument", index + 1, bits, type, wanted, error);
        if (variable)
            variable->converted = wanted;
        replace(task, index, position, bits, (uint32_t)type_size(wanted));
        return true;
    }
    /* As in C, the integer 0 is a null pointer. */
    if (!is_address && parameter->kind == GPUTASK_VALUE_POINTER && bits == 0 && !variable &&
        type_is_integer(type)) {
        replace(task, index, position, 0, sizeof(device_address));
        return true;
    }
    return error_set(error, GPUTASK_INVALID, "argument %u is a %s %s, but the kernel takes %s",
                     index + 1, is_address ? "buffer of" : "scalar",
                     type_name(is_address ? type_of_buffer_at(task, position) : type),
                     describe_parameter(parameter->kind, parameter->types).text);
}

static __attribute__((cold)) bool refuse_buffer(const struct task *task,
                                                const struct access *access, struct error *error)
{
    const struct expected *expected = &launch_of(task)->kernel->expected;
    uint32_t index = 0, offset = access->position;
    char field[48] = "";

    while (offset >= argument_size(launch_of(task)->sizes[index]))
        offset -= argument_size(launch_of(task)->sizes[index++]);
    if (expected->parameters[index].kind != GPUTASK_VALUE_POINTER)
        snprintf(field, sizeof field, "the field at offset %u of ", offset);
    return error_set(
        error, GPUTASK_INVALID, "%sargument %u is a buffer of %s, but the kernel takes %s", field,
        index + 1, type_name(access->buffer->layout.type),
        describe_parameter(GPUTASK_VALUE_POINTER, expected->addresses[access->position].types)
            .text);
}

bool arguments_convert(struct task *task, struct error *error)
{
    struct launch_task *launch = launch_of(task);
    const struct device_function *function = launch->kernel->function;
    const uint32_t *sizes = launch->sizes;

    if (launch->argument_count != function->parameter_count)
        return error_set(error, GPUTASK_INVALID, "the kernel takes %u arguments, but was given %u",
                         function->parameter_count, launch->argument_count);
    for (uint32_t i = 0, position = 0; i < function->parameter_count;
         position += argument_size(sizes[i++])) {
        if (!expected_takes(&launch->kernel->expected, i, sizes[i]) &&
            !convert(task, i, position, error))
            return false;
        if (argument_size(sizes[i]) != function->parameter_sizes[i])
            return error_set(error, GPUTASK_INVALID,
                             "argument %u has %u bytes, but the kernel's parameter has %u", i + 1,
                             argument_size(sizes[i]), function->parameter_sizes[i]);
    }
    const struct address_use *uses = launch->kernel->expected.addresses;
    for (uint32_t i = 0; i < task->access_count; i++) {
        const struct access *access = &task->accesses[i];
        if (access->position != NOT_PASSED &&
            !(uses[access->position].accepted >> access->buffer->layout.type & 1))
            return refuse_buffer(task, access, error);
    }
    return true;
}
