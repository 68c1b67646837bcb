/* Finds out from PTX which pointer parameters a kernel stores through.
 *
 * A function may store through a parameter if the parameter's value can flow, through any chain of
 * registers, into a store, an atomic operation, or a call that may store through it. That includes
 * being the value that is stored or returned, since it could be used again. The order of the
 * instructions is ignored, which errs on the safe side. So the search starts from the operands of
 * those instructions and works backwards. */
#include "daemon/compile/inspect.h"

#include <ctype.h>
#include <stdio.h>

#include "common/hash.h"
#include "common/util.h"

#define SPACE " \t\r\n"

enum { MAX_CALL_DEPTH = 32 };

/* A register, a parameter or any other name. */
struct name {
    VECTOR(struct name *) sources; /* What it is computed from. */
    VECTOR(struct name *) passed;  /* What has been stored in it for the next call. */
    size_t parameter;              /* Its number, from 1, if it is one. */
    size_t copy_of;                /* A parameter whose address was moved into it, or 0. */
    size_t definitions;
    bool reaches_store;
    UT_hash_handle hh;
};

struct parameter_load {
    struct name *to, *base;
    uint64_t offset, size;
};

struct operand {
    struct name *name;
    const char *end;
    unsigned index;  /* Several names may make up one operand. */
    bool is_address; /* It stands in square brackets. */
};

/* What is known of a function that is called. It has no parameters while it is being read. */
struct callee {
    signature parameters;
    UT_hash_handle hh;
};

struct module_text {
    const char *ptx;
    struct callee *callees;
    unsigned depth; /* Of the current function: 0 for the kernel. */
};

/* Of one function. */
struct flow {
    struct module_text *module;
    struct name *names;
    VECTOR(struct name *) unvisited;
    VECTOR(struct parameter_load) loads;
    VECTOR(struct operand) operands; /* Of the current instruction. */
};

static void find_stores(struct module_text *module, struct bytes symbol, signature *function);

static bool is_name_character(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$' || c == '%';
}

static const char *end_of_name(const char *at)
{
    while (is_name_character(*at))
        at++;
    return at;
}

static struct name *name_at(struct flow *flow, const char *start, const char *end)
{
    struct name *name;

    HASH_FIND(hh, flow->names, start, (size_t)(end - start), name);
    if (!name) {
        name = must(calloc(1, sizeof *name));
        HASH_ADD_KEYPTR(hh, flow->names, start, (size_t)(end - start), name);
    }
    return name;
}

/* Skips white space and comments. */
static const char *skip_space(const char *at)
{
    for (;;) {
        at += strspn(at, SPACE);
        if (strncmp(at, "//", 2) == 0)
            at = strchrnul(at, '\n');
        else if (strncmp(at, "/*", 2) == 0 && strstr(at + 2, "*/"))
            at = strstr(at + 2, "*/") + 2;
        else
            return at;
    }
}

static void mark(struct flow *flow, struct name *name)
{
    if (!name->reaches_store)
        VECTOR_PUSH(&flow->unvisited, name);
    name->reaches_store = true;
}

/* Returns the end of the instruction. */
static const char *read_operands(struct flow *flow, const char *at)
{
    struct operand operand = {0};
    int depth = 0;

    flow->operands.count = 0;
    while (*(at = skip_space(at)) && *at != ';') {
        if (is_name_character(*at)) {
            operand.end = end_of_name(at);
            if (!isdigit((unsigned char)*at)) {
                operand.name = name_at(flow, at, operand.end);
                VECTOR_PUSH(&flow->operands, operand);
            }
            at = operand.end;
            continue;
        }
        depth += (strchr("[{(", *at) != NULL) - (strchr("]})", *at) != NULL);
        operand.index += *at == ',' && depth == 0;
        operand.is_address = *at == '[' || (operand.is_address && *at != ']');
        at++;
    }
    return at;
}

static bool is_one_of(const char *opcode, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (starts_with(opcode, *prefixes))
            return true;
    return false;
}

/* Whether no address can pass through it, and it stores nothing in global memory. */
static bool is_harmless(const char *opcode)
{
    static const char *const harmless[] = {"ld.",   "ldu.",     "ldmatrix.", "wmma.load.", "tex.",
                                           "setp.", "prefetch", "isspacep.", NULL};
    const char *shared = strstr(opcode, ".shared");

    return is_one_of(opcode, harmless) ||
           (starts_with(opcode, "cp.async.") && shared && strstr(shared, ".global"));
}

/* Such as `ld.param.v2.u64 {%rd1, %rd2}, [k_param_0+8]`. */
static void add_parameter_loads(struct flow *flow, const char *opcode)
{
    const struct operand *base = &flow->operands.items[flow->operands.count - 1];
    const char *type = strrchr(opcode, '.'), *sign = skip_space(base->end);
    uint64_t size = strtoull(type + strcspn(type, "0123456789"), NULL, 10) / 8;
    uint64_t offset = *sign == '+' ? strtoull(sign + 1, NULL, 0) : 0;

    for (const struct operand *to = flow->operands.items; to < base; to++, offset += size)
        VECTOR_PUSH(&flow->loads, (struct parameter_load){to->name, base->name, offset, size});
}

static const signature *callee_of(struct module_text *module, const struct name *name)
{
    struct bytes symbol = {name->hh.key, name->hh.keylen};
    struct callee *callee;
    signature found = {0};

    HASH_FIND(hh, module->callees, symbol.data, symbol.size, callee);
    if (callee)
        return &callee->parameters;
    callee = must(calloc(1, sizeof *callee));
    HASH_ADD_KEYPTR(hh, module->callees, symbol.data, symbol.size, callee);
    if (++module->depth < MAX_CALL_DEPTH)
        find_stores(module, symbol, &found);
    module->depth--;
    callee->parameters = found;
    return &callee->parameters;
}

static void mark_passed(struct flow *flow, const struct name *slot)
{
    for (size_t i = 0; i < slot->passed.count; i++)
        mark(flow, slot->passed.items[i]);
}

/* Such as `call (retval0), function, (param0, param1)`. */
static void add_call(struct flow *flow)
{
    const struct operand *operands = flow->operands.items;
    size_t count = flow->operands.count;
    size_t function = count > 1 && *skip_space(operands[0].end) == ')';
    const signature *callee = callee_of(flow->module, operands[function].name);

    for (size_t i = function + 1, position = 0; i < count; i++, position++) {
        struct name *slot = operands[i].name;
        if (position >= callee->count || !callee->items[position].whole.read_only)
            mark_passed(flow, slot);
        slot->passed.count = 0;
        mark(flow, slot); /* In case it is a register. */
    }
}

static void add_instruction(struct flow *flow, const char *opcode)
{
    const struct operand *operands = flow->operands.items;
    size_t count = flow->operands.count;
    /* A parameter's generic address can be loaded from in ways that are not followed. */
    bool stores = starts_with(opcode, "cvta.param");

    if (count > 0 && starts_with(opcode, "call")) {
        add_call(flow);
        return;
    }
    if (starts_with(opcode, "st.param")) {
        for (size_t i = 1; i < count; i++)
            VECTOR_PUSH(&operands[0].name->passed, operands[i].name);
        return;
    }
    if (count > 1 && starts_with(opcode, "ld.param")) {
        add_parameter_loads(flow, opcode);
        return;
    }
    if (count == 2 && starts_with(opcode, "mov.") && *skip_space(operands[1].end) == ';')
        operands[0].name->copy_of = operands[1].name->parameter;
    for (size_t i = 0; i < count; i++) {
        operands[i].name->definitions += operands[i].index == 0;
        /* In a function that is called, a parameter's address is that of a copy in memory. */
        if (operands[i].name->parameter && flow->module->depth > 0)
            mark(flow, operands[i].name);
        stores |= operands[i].is_address;
    }
    if (is_harmless(opcode))
        return;
    for (size_t from = 0; from < count; from++) {
        if (stores)
            mark(flow, operands[from].name);
        for (size_t to = 0; operands[from].index > 0 && operands[to].index == 0; to++)
            VECTOR_PUSH(&operands[to].name->sources, operands[from].name);
    }
}

/* `at` is the brace that opens it. */
static void read_body(struct flow *flow, const char *at)
{
    for (int depth = 0; *(at = skip_space(at));) {
        const char *name_end = end_of_name(at);
        if (strchr("{};", *at)) {
            depth += (*at == '{') - (*at == '}');
            if (depth == 0)
                return;
            at++;
        } else if (*at == '.') { /* Of the directives, .loc alone ends with its line. */
            at += strcspn(at, strncmp(at, ".loc", 4) == 0 && isspace(at[4]) ? "\n" : ";");
        } else if (*at == '@') {
            at = end_of_name(at + 1 + (at[1] == '!'));
        } else if (*skip_space(name_end) == ':') {
            at = skip_space(name_end) + 1;
        } else {
            char opcode[128];
            size_t length = strcspn(at, SPACE ";{[(%");
            snprintf(opcode, sizeof opcode, "%.*s", (int)length, at);
            at = read_operands(flow, at + length);
            add_instruction(flow, opcode);
        }
    }
}

/* What follows the function's name in its definition, or NULL. */
static const char *find_definition(const char *ptx, const char *directive, struct bytes symbol)
{
    for (const char *at = ptx; (at = strstr(at, directive));) {
        at = skip_space(at + strlen(directive));
        if (*at == '(' && strchr(at, ')')) /* What it returns. */
            at = skip_space(strchr(at, ')') + 1);
        if (strncmp(at, symbol.data, symbol.size) == 0 && !is_name_character(at[symbol.size]) &&
            at[strcspn(at, ";{")] == '{')
            return at + symbol.size;
    }
    return NULL;
}

/* Numbers their names, and returns how many there are. A name is the one word of a declaration
 * that neither follows a dot nor is a number. */
static size_t read_parameters(struct flow *flow, const char **text)
{
    const char *at = skip_space(*text);
    bool in_list = *at == '(';
    size_t count = 0;

    while (*(at = skip_space(at)) && *at != '{') {
        const char *end = is_name_character(*at) ? end_of_name(at) : at + 1;
        if (in_list && is_name_character(*at) && !isdigit((unsigned char)*at) && at[-1] != '.')
            name_at(flow, at, end)->parameter = ++count;
        in_list &= *at != ')';
        at = end;
    }
    *text = at;
    return count;
}

/* The number of the parameter whose start it always points to, or 0. */
static size_t parameter_at(const struct name *name)
{
    return name->definitions == 1 ? name->copy_of : name->parameter;
}

/* Those of its pointers that overlap these bytes are not read-only. */
static void set_stored(struct gputask_parameter *parameter, uint64_t offset, uint64_t size)
{
    parameter->whole.read_only = false;
    for (size_t i = 0; i < parameter->field_count; i++) {
        struct gputask_field_run *field = &parameter->fields[i];
        if (field->offset < offset + size &&
            offset < field->offset + field->count * sizeof(uint64_t))
            field->value.read_only = false;
    }
}

static void find_stores(struct module_text *module, struct bytes symbol, signature *function)
{
    const char *at = find_definition(module->ptx, module->depth ? ".func" : ".entry", symbol);
    struct flow flow = {.module = module};

    if (!at)
        return;
    size_t count = read_parameters(&flow, &at);
    while (function->count < count)
        VECTOR_PUSH(function, (struct gputask_parameter){0});
    for (size_t i = 0; i < count; i++) {
        function->items[i].whole.read_only = true;
        for (size_t j = 0; j < function->items[i].field_count; j++)
            function->items[i].fields[j].value.read_only = true;
    }

    read_body(&flow, at);
    /* What is left in a slot is returned. */
    for (const struct name *name = flow.names; name; name = name->hh.next)
        mark_passed(&flow, name);
    /* A load from a computed address may be of any part of the parameter. */
    for (size_t i = 0; i < flow.loads.count; i++)
        if (!parameter_at(flow.loads.items[i].base))
            VECTOR_PUSH(&flow.loads.items[i].to->sources, flow.loads.items[i].base);
    while (flow.unvisited.count) {
        const struct name *name = flow.unvisited.items[--flow.unvisited.count];
        for (size_t i = 0; i < name->sources.count; i++)
            mark(&flow, name->sources.items[i]);
    }
    for (size_t i = 0; i < flow.loads.count; i++) {
        const struct parameter_load *load = &flow.loads.items[i];
        if (load->to->reaches_store && parameter_at(load->base))
            set_stored(&function->items[parameter_at(load->base) - 1], load->offset, load->size);
    }

    struct name *next = flow.names;
    HASH_CLEAR(hh, flow.names);
    for (struct name *name; (name = next);) {
        next = name->hh.next;
        if (name->parameter && name->reaches_store)
            set_stored(&function->items[name->parameter - 1], 0, UINT32_MAX);
        free(name->sources.items);
        free(name->passed.items);
        free(name);
    }
    free(flow.unvisited.items);
    free(flow.loads.items);
    free(flow.operands.items);
}

void ptx_find_stores(const char *ptx, const char *symbol, signature *kernel)
{
    struct module_text module = {.ptx = ptx};

    find_stores(&module, (struct bytes){symbol, strlen(symbol)}, kernel);
    struct callee *next = module.callees;
    HASH_CLEAR(hh, module.callees);
    for (struct callee *callee; (callee = next);) {
        next = callee->hh.next;
        free(callee->parameters.items);
        free(callee);
    }
}

/* Such as `.global .align 2 .b8 name[400] = {0, 0, 8};`, which leaves out the last zeros. */
bool ptx_read_variable(const char *ptx, const char *name, record *to)
{
    const char *at = ptx;
    char *end;

    do {
        if (!(at = strstr(at, name)))
            return false;
        at += strlen(name);
    } while (*at != '[');
    size_t size = strtoull(at + 1, &end, 10);
    char *bytes = memset(VECTOR_EXTEND(to, size), 0, size);
    end += strcspn(end, "{;");
    for (size_t i = 0; i < size && (*end == '{' || *end == ','); i++)
        bytes[i] = (char)strtol(end + 1, &end, 10);
    return true;
}

bool ptx_has_variable(const char *ptx)
{
    /* In an instruction or a parameter's attributes, ".global" follows some other word directly. */
    for (const char *at = ptx; (at = strstr(at, ".global")); at++) {
        size_t length = strcspn(at, ";=");
        if ((at == ptx || strchr(SPACE ";{}", at[-1])) && !memmem(at, length, "$str", 4) &&
            !memchr(at, ')', length))
            return true;
    }
    return false;
}
