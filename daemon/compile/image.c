/* Reads cubins, fatbins and the host's shared objects, to list their kernels and variables.
 *
 * A user's binary module may be cut short or damaged. The driver is not told its size and believes
 * its headers, so they are checked here against the size before the driver sees them. */
#include "daemon/compile/inspect.h"

#include <ctype.h>
#include <elf.h>
#include <stdlib.h>

#include "common/sequence.h"
#include "common/util.h"

#define FATBIN_MAGIC "\x50\xed\x55\xba"

enum { CUDA_ENTRY = 0x10 /* In st_other: the function is a kernel. */ };

struct fatbin_header {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
};

struct fatbin_entry {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t compressed_size; /* 0 if the entry is not compressed. */
    uint32_t options_offset, code_version, architecture, name_offset, name_size;
    uint64_t flags, reserved, uncompressed_size;
};

struct elf {
    struct bytes file;
    Elf64_Ehdr header;
};

static bool contains(struct bytes file, uint64_t offset, uint64_t size)
{
    return offset <= file.size && size <= file.size - offset;
}

static bool read_at(struct bytes file, uint64_t offset, void *to, size_t size)
{
    if (!contains(file, offset, size))
        return false;
    memcpy(to, file.data + offset, size);
    return true;
}

static bool elf_open(struct elf *elf, struct bytes file)
{
    const Elf64_Ehdr *header = &elf->header;

    elf->file = file;
    return read_at(file, 0, &elf->header, sizeof elf->header) &&
           memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_ident[EI_DATA] == ELFDATA2LSB &&
           header->e_shnum > 0 && header->e_shentsize == sizeof(Elf64_Shdr) &&
           (header->e_phnum == 0 || header->e_phentsize == sizeof(Elf64_Phdr)) &&
           contains(file, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)) &&
           contains(file, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
}

/* All zeros if there is no such section. */
static Elf64_Shdr elf_section(const struct elf *elf, size_t index)
{
    Elf64_Shdr section = {0};

    if (index < elf->header.e_shnum)
        read_at(elf->file, elf->header.e_shoff + index * sizeof section, &section, sizeof section);
    return section;
}

/* NULL if it is not wholly in the table. */
static const char *elf_string(const struct elf *elf, size_t table, uint32_t offset)
{
    Elf64_Shdr strings = elf_section(elf, table);

    if (!contains(elf->file, strings.sh_offset, strings.sh_size) || offset >= strings.sh_size ||
        elf->file.data[strings.sh_offset + strings.sh_size - 1] != '\0')
        return NULL;
    return elf->file.data + strings.sh_offset + offset;
}

static bool elf_symbol(const struct elf *elf, const Elf64_Shdr *table, uint64_t index,
                       Elf64_Sym *symbol)
{
    return table->sh_type == SHT_SYMTAB && index < table->sh_size / sizeof *symbol &&
           read_at(elf->file, table->sh_offset + index * sizeof *symbol, symbol, sizeof *symbol);
}

/* Memory that starts as zeros takes no room in the file, under section types of NVIDIA's own too.
 */
static bool takes_room(const Elf64_Shdr *section, const char *name)
{
    return section->sh_type != SHT_NOBITS &&
           !(section->sh_type >= SHT_LOPROC &&
             (strstr(name, ".nv.shared") || strstr(name, ".nv.local") ||
              (strstr(name, ".nv.global") && !strstr(name, ".nv.global.init"))));
}

static bool relocations_are_valid(const struct elf *elf, const Elf64_Shdr *section)
{
    size_t step = section->sh_type == SHT_RELA ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
    Elf64_Shdr symbols = elf_section(elf, section->sh_link);
    Elf64_Shdr target = elf_section(elf, section->sh_info);
    Elf64_Rel entry;

    for (uint64_t at = 0; at < section->sh_size; at += step)
        if (!read_at(elf->file, section->sh_offset + at, &entry, sizeof entry) ||
            ELF64_R_SYM(entry.r_info) >= symbols.sh_size / sizeof(Elf64_Sym) ||
            entry.r_offset >= target.sh_size)
            return false;
    return true;
}

static bool section_is_valid(const struct elf *elf, const Elf64_Shdr *section)
{
    const char *name = elf_string(elf, elf->header.e_shstrndx, section->sh_name);
    Elf64_Sym symbol;

    if (!name || section->sh_link >= elf->header.e_shnum ||
        (takes_room(section, name) && !contains(elf->file, section->sh_offset, section->sh_size)) ||
        (section->sh_type == SHT_SYMTAB && section->sh_entsize != sizeof symbol))
        return false;
    for (uint64_t i = 0; elf_symbol(elf, section, i, &symbol); i++)
        if (!elf_string(elf, section->sh_link, symbol.st_name) ||
            (symbol.st_shndx >= elf->header.e_shnum && symbol.st_shndx < SHN_LORESERVE))
            return false;
    return (section->sh_type != SHT_REL && section->sh_type != SHT_RELA) ||
           relocations_are_valid(elf, section);
}

static bool cubin_is_valid(struct bytes file)
{
    struct elf elf;
    uint64_t table_bytes = 0;

    if (!elf_open(&elf, file) || elf.header.e_machine != EM_CUDA)
        return false;
    for (size_t i = 0; i < elf.header.e_phnum; i++) {
        Elf64_Phdr segment;
        if (!read_at(file, elf.header.e_phoff + i * sizeof segment, &segment, sizeof segment) ||
            !contains(file, segment.p_offset, segment.p_filesz))
            return false;
    }
    for (size_t i = 0; i < elf.header.e_shnum; i++) {
        Elf64_Shdr section = elf_section(&elf, i);
        /* Tables that overlap could make this check take quadratic time. */
        if (section.sh_type == SHT_SYMTAB || section.sh_type == SHT_REL ||
            section.sh_type == SHT_RELA)
            table_bytes += MIN(section.sh_size, file.size);
        if (table_bytes > file.size || !section_is_valid(&elf, &section))
            return false;
    }
    return true;
}

/* Whether its headers are valid and `passes` accepts the code of each entry. `passes` is also told
 * whether the code is an uncompressed cubin. */
static bool fatbin_all(struct bytes file, bool (*passes)(struct bytes code, bool is_cubin))
{
    struct fatbin_header header;
    struct fatbin_entry entry;

    if (!read_at(file, 0, &header, sizeof header) || !starts_with(file.data, FATBIN_MAGIC) ||
        header.header_size < sizeof header || header.size == 0 ||
        !contains(file, header.header_size, header.size))
        return false;
    file.size = header.header_size + header.size;
    for (uint64_t at = header.header_size; at < file.size; at += entry.header_size + entry.size) {
        if (!read_at(file, at, &entry, sizeof entry) || entry.header_size < sizeof entry ||
            !contains(file, at + entry.header_size, entry.size) ||
            entry.compressed_size > entry.size || entry.options_offset > entry.header_size ||
            (uint64_t)entry.name_offset + entry.name_size > entry.header_size)
            return false;
        struct bytes code = {file.data + at + entry.header_size, entry.size};
        if (!passes(code, entry.compressed_size == 0 && starts_with(code.data, ELFMAG)))
            return false;
    }
    return true;
}

static bool entry_is_valid(struct bytes code, bool is_cubin)
{
    return !is_cubin || cubin_is_valid(code);
}

static bool fatbin_is_valid(struct bytes file)
{
    return fatbin_all(file, entry_is_valid);
}

/* The driver goes by the first bytes, whatever the file is called: those must be text. */
static bool ptx_is_valid(struct bytes file)
{
    for (size_t i = 0; i < 4; i++)
        if (!isprint((unsigned char)file.data[i]) && !isspace((unsigned char)file.data[i]))
            return false;
    return strlen(file.data) + 1 >= file.size && strstr(file.data, ".version");
}

bool image_of_binary(const struct source *source, struct bytes *image, struct error *error)
{
    static const struct {
        const char *what;
        bool (*is_sound)(struct bytes file);
    } formats[] = {[FORMAT_PTX] = {"PTX text", ptx_is_valid},
                   [FORMAT_CUBIN] = {"a cubin", cubin_is_valid},
                   [FORMAT_FATBIN] = {"a fatbin", fatbin_is_valid}};

    if (!formats[source->format].is_sound)
        return error_set(error, GPUTASK_INVALID,
                         "%s: a module's name must end in .cu, .ptx, .cubin or .fatbin",
                         source->name);
    *image = source->text;
    if (source->format == FORMAT_PTX) {
        image->data = without_byte_order_mark(source->text.data);
        image->size -= (size_t)(image->data - source->text.data);
    }
    return formats[source->format].is_sound(*image) ||
           error_set(error, GPUTASK_COMPILE, "%s is not %s, or is cut short or damaged",
                     source->name, formats[source->format].what);
}

static const char *section_name(const struct elf *elf, const Elf64_Sym *symbol)
{
    const char *name =
        elf_string(elf, elf->header.e_shstrndx, elf_section(elf, symbol->st_shndx).sh_name);

    return name ? name : "";
}

/* Nothing keeps a kernel on the host from storing into a __constant__ that is not also const. */
static bool is_writable_constant(const struct elf *elf, const Elf64_Sym *symbol)
{
    return starts_with(section_name(elf, symbol), ".constant.") &&
           elf_section(elf, symbol->st_shndx).sh_flags & SHF_WRITE;
}

static bool is_variable(const struct elf *elf, const Elf64_Sym *symbol, const char *name)
{
    static const char *const compilers_own[] = {"$", "__cudart_", "__unnamed_", "__const",
                                                "gputask_"};
    const char *section = section_name(elf, symbol);

    for (size_t i = 0; i < COUNT_OF(compilers_own); i++)
        if (starts_with(name, compilers_own[i]))
            return false;
    return symbol->st_size > 0 && !starts_with(section, ".data.rel.ro") &&
           (starts_with(section, ".nv.global") || starts_with(section, ".data") ||
            starts_with(section, ".bss"));
}

static bool continues_name(char c)
{
    return isalnum((unsigned char)c) || (c && strchr("_$%.", c));
}

/* A cubin keeps every constant as a variable, even one that was folded into the code. */
static bool is_used(const char *name, const char *listing)
{
    size_t mentions = 0, length = strlen(name);

    for (const char *at = listing; length && mentions < 2 && (at = strstr(at, name)); at += length)
        mentions += (at == listing || !continues_name(at[-1])) && !continues_name(at[length]);
    return mentions != 1;
}

static bool is_kernel(const struct elf *elf, const Elf64_Sym *symbol)
{
    return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
           (elf->header.e_machine == EM_CUDA
                ? symbol->st_other & CUDA_ENTRY
                : ELF64_ST_VISIBILITY(symbol->st_other) == STV_PROTECTED);
}

/* Steps through the symbols of all tables. */
struct symbols {
    struct elf elf;
    size_t section;
    uint64_t index;
    Elf64_Sym symbol;
    const char *name;
};

static bool next_symbol(struct symbols *all)
{
    while (all->section < all->elf.header.e_shnum) {
        Elf64_Shdr table = elf_section(&all->elf, all->section);
        if (!elf_symbol(&all->elf, &table, all->index++, &all->symbol)) {
            all->section++;
            all->index = 0;
        } else if ((all->name = elf_string(&all->elf, table.sh_link, all->symbol.st_name))) {
            return true;
        }
    }
    return false;
}

static void note_variable(struct image_facts *facts, const char *symbol)
{
    char *name = name_of_symbol(symbol);

    snprintf(facts->variable, sizeof facts->variable, "%s", name ? name : symbol);
    facts->has_state = true;
    free(name);
}

struct image_contents image_inspect(struct bytes image, const char *listing)
{
    static const char printer[] = "gputask_write_record";
    struct image_contents contents = {
        .facts = {.size = image.size, .prints = strstr(listing, printer)}};
    struct image_facts *facts = &contents.facts;
    struct symbols all = {0};

    for (bool ok = elf_open(&all.elf, image); ok && next_symbol(&all);) {
        facts->prints |= starts_with(all.name, printer);
        facts->has_state |= is_writable_constant(&all.elf, &all.symbol);
        if (is_kernel(&all.elf, &all.symbol)) {
            if (!starts_with(all.name, SEQUENCE_PREFIX))
                VECTOR_PUSH(&contents.kernels, all.name);
        } else if (is_variable(&all.elf, &all.symbol, all.name)) {
            facts->size += MIN(all.symbol.st_size, UINT32_MAX);
            if (!*facts->variable && is_used(all.name, listing))
                note_variable(facts, all.name);
        }
    }
    return contents;
}

void image_read_variable(struct bytes image, const char *name, record *to)
{
    struct symbols all = {0};

    for (bool ok = elf_open(&all.elf, image); ok && next_symbol(&all);) {
        if (strcmp(all.name, name) != 0)
            continue;
        Elf64_Shdr section = elf_section(&all.elf, all.symbol.st_shndx);
        size_t size = all.symbol.st_size;
        char *bytes = memset(VECTOR_EXTEND(to, size), 0, size);
        if (section.sh_type != SHT_NOBITS)
            read_at(image, section.sh_offset + all.symbol.st_value - section.sh_addr, bytes, size);
        return;
    }
}

static struct image_facts facts_of_cubin(struct bytes image)
{
    struct image_contents contents = image_inspect(image, "");

    free(contents.kernels.items);
    return contents.facts;
}

/* Code that cannot be inspected may have state. */
static bool entry_is_stateless(struct bytes code, bool is_cubin)
{
    return is_cubin && !facts_of_cubin(code).has_state;
}

static bool entry_is_no_cubin(struct bytes code, bool is_cubin)
{
    (void)code;
    return !is_cubin;
}

/* A fatbin's entries come from one source, so one uncompressed cubin speaks for all. */
static bool may_call(enum format format, struct bytes image, const char *function)
{
    return memmem(image.data, image.size, function, strlen(function)) ||
           (format == FORMAT_FATBIN && fatbin_all(image, entry_is_no_cubin));
}

struct image_facts image_facts_of_binary(enum format format, struct bytes image)
{
    struct image_facts facts = {.size = image.size};

    if (format == FORMAT_CUBIN)
        facts = facts_of_cubin(image);
    else if (format == FORMAT_PTX)
        facts.has_state = ptx_has_variable(image.data);
    else
        facts.has_state = !fatbin_all(image, entry_is_stateless);
    facts.has_printf = may_call(format, image, "vprintf");
    facts.prints = facts.has_printf || may_call(format, image, "__assertfail");
    return facts;
}
