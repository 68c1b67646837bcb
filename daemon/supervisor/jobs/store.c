#include "daemon/supervisor/jobs/store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/supervisor/jobs/spool.h"
#include "proto/allocator.h"

enum {
    SCHEMA_VERSION = 1,
    SMALLEST_DATABASE = 512,
    /* Beside its record, a change may rewrite a page, both its neighbours and their parent. */
    CHANGE_BYTES = 4 * 4096,
    TRANSACTION_BYTES = STORE_RESERVE / 2,
};

/* AUTOINCREMENT remembers the highest id after that job is forgotten. */
static const char schema[] =
    "BEGIN;"
    "CREATE TABLE jobs (id INTEGER PRIMARY KEY AUTOINCREMENT, record BLOB NOT NULL);"
    "CREATE TABLE drained (device TEXT NOT NULL);"
    "PRAGMA user_version = 1;"
    "COMMIT";

/* Set before the first read, this keeps the index of the write-ahead log in the heap. Otherwise it
 * is a mapped file, which is unsafe on a network file system. */
static const char locking[] = "PRAGMA locking_mode = EXCLUSIVE";

/* The write-ahead log restarts while it is still much smaller than the reserve. With Debian's
 * default for secure_delete, each deleted record would be written to that log again, as zeros. */
static const char settings[] = "PRAGMA journal_mode = WAL;"
                               "PRAGMA synchronous = FULL;"
                               "PRAGMA secure_delete = FAST;"
                               "PRAGMA wal_autocheckpoint = 128";

static const char database_name[] = "queue.db", log_name[] = "queue.db-wal";
static const char reserve_name[] = "reserve";

struct path {
    char text[PATH_MAX];
};

static struct path database_in(const char *folder)
{
    struct path path;

    snprintf(path.text, sizeof path.text, "%s/%s", folder, database_name);
    return path;
}

bool store_exists(const char *folder)
{
    return access(folder, F_OK) == 0;
}

/* 0 if there is no such file. */
static off_t size_of(const struct store *store, const char *name)
{
    struct stat status;

    return fstatat(store->spool, name, &status, 0) == 0 ? status.st_size : 0;
}

static void take_reserve(struct store *store)
{
    if (store->has_reserve || spool_disk(store->spool).free < 2 * STORE_RESERVE)
        return;

    int fd = openat(store->spool, reserve_name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0) {
        store->has_reserve = posix_fallocate(fd, 0, STORE_RESERVE) == 0;
        close(fd);
    }
}

/* Deletes the reserve file to free its space. Returns whether there was one. */
static bool spend_reserve(struct store *store)
{
    store->has_reserve = false;
    return unlinkat(store->spool, reserve_name, 0) == 0;
}

static bool database_error(const struct store *store, struct error *error)
{
    return error_set(error,
                     sqlite3_errcode(store->database) == SQLITE_FULL ? GPUTASK_LIMIT
                                                                     : GPUTASK_UNAVAILABLE,
                     "cannot use the queue's database: %s", sqlite3_errmsg(store->database));
}

static bool execute(struct store *store, const char *sql, struct error *error)
{
    return sqlite3_exec(store->database, sql, NULL, NULL, NULL) == SQLITE_OK ||
           database_error(store, error);
}

/* Returns NULL on failure, which finalize() reports. */
static sqlite3_stmt *prepare(struct store *store, const char *sql)
{
    sqlite3_stmt *statement = NULL;

    sqlite3_prepare_v2(store->database, sql, -1, &statement, NULL);
    return statement;
}

static bool next_row(sqlite3_stmt *query)
{
    return query && sqlite3_step(query) == SQLITE_ROW;
}

/* Ends a statement, and says whether all its steps went well. */
static bool finalize(struct store *store, sqlite3_stmt *statement, struct error *error)
{
    return (statement && sqlite3_finalize(statement) == SQLITE_OK) || database_error(store, error);
}

static bool read_number(struct store *store, const char *sql, uint64_t *number, struct error *error)
{
    sqlite3_stmt *query = prepare(store, sql);

    *number = next_row(query) ? (uint64_t)sqlite3_column_int64(query, 0) : 0;
    return finalize(store, query, error);
}

static bool is_sound(const Queue__Job *job, uint64_t id)
{
    return job && job->id == id && job->spec && job->n_uuids == job->n_devices &&
           job->spec->gpus >= 1 && job->spec->gpus <= QUEUE__LIMIT__LIMIT_GPUS &&
           (job->keeper || job->spec->kind == QUEUE__KIND__KIND_FILE) &&
           job->state >= QUEUE__STATE__STATE_PENDING && job->state <= QUEUE__STATE__STATE_LOST &&
           (job->outcome || job->state <= QUEUE__STATE__STATE_RUNNING);
}

static bool read_jobs(struct store *store, struct store_contents *contents, struct error *error)
{
    sqlite3_stmt *query = prepare(store, "SELECT id, record FROM jobs ORDER BY id");

    while (next_row(query)) {
        uint64_t id = (uint64_t)sqlite3_column_int64(query, 0);
        const void *record = sqlite3_column_blob(query, 1);
        Queue__Job *job =
            queue__job__unpack(MUST_ALLOCATOR, (size_t)sqlite3_column_bytes(query, 1), record);

        VECTOR_PUSH(&contents->jobs, job);
        if (!is_sound(job, id)) {
            sqlite3_finalize(query);
            return error_set(error, GPUTASK_UNAVAILABLE,
                             "job %" PRIu64 " in the queue's database is damaged", id);
        }
    }
    return finalize(store, query, error);
}

static bool read_drained(struct store *store, struct store_contents *contents, struct error *error)
{
    sqlite3_stmt *query = prepare(store, "SELECT device FROM drained");

    while (next_row(query)) {
        const char *device = (const char *)sqlite3_column_text(query, 0);

        if (!device) {
            sqlite3_finalize(query);
            return error_set(error, GPUTASK_UNAVAILABLE,
                             "cannot read a drained device from the queue's database");
        }
        VECTOR_PUSH(&contents->drained, must(strdup(device)));
    }
    return finalize(store, query, error);
}

static void discard(struct store_contents *contents)
{
    for (size_t i = 0; i < contents->jobs.count; i++)
        queue__job__free_unpacked(contents->jobs.items[i], NULL);
    for (size_t i = 0; i < contents->drained.count; i++)
        free(contents->drained.items[i]);
    free(contents->jobs.items);
    free(contents->drained.items);
    memset(contents, 0, sizeof *contents);
}

static bool check_version(uint64_t version, struct error *error)
{
    return version <= SCHEMA_VERSION ||
           error_set(error, GPUTASK_UNAVAILABLE,
                     "the queue's database has schema version %" PRIu64
                     ", but gputaskd %s knows only version %d: upgrade the daemon",
                     version, GPUTASK_VERSION, SCHEMA_VERSION);
}

/* Refuses a database that has lost a job, because spool_sweep() would delete that job's files. */
static bool check_known(uint64_t id, uint64_t last_id, struct error *error)
{
    return id <= last_id ||
           error_set(error, GPUTASK_UNAVAILABLE,
                     "the queue's database is damaged: it knows nothing of job %" PRIu64
                     ", whose files are there; restore %s with its %s, or move the folder away",
                     id, database_name, log_name);
}

/* The schema is on disk before any job's file is made, and a job's record before its result. */
static bool read_database(struct store *store, const char *folder, struct store_contents *contents,
                          struct error *error)
{
    struct spool_ids files;
    uint64_t version;

    /* Check an empty database before opening it, since SQLite would delete its log. */
    return spool_highest_ids(store->spool, &files, error) &&
           (size_of(store, database_name) >= SMALLEST_DATABASE ||
            check_known(files.last_id, 0, error)) &&
           (sqlite3_open(database_in(folder).text, &store->database) == SQLITE_OK ||
            database_error(store, error)) &&
           execute(store, locking, error) &&
           read_number(store, "PRAGMA user_version", &version, error) &&
           check_version(version, error) && (version > 0 || check_known(files.last_id, 0, error)) &&
           execute(store, settings, error) && (version > 0 || execute(store, schema, error)) &&
           read_number(store, "SELECT seq FROM sqlite_sequence", &contents->last_id, error) &&
           check_known(files.last_result, contents->last_id, error) &&
           read_jobs(store, contents, error) && read_drained(store, contents, error);
}

/* Closes a database that cannot be used, and says whether the cause may be a full disk. */
static bool abandon(struct store *store)
{
    if (!store->database)
        return false;

    int code = sqlite3_errcode(store->database);
    /* By default, closing moves the log into the database. Allow that only for an empty log. */
    if (size_of(store, log_name) > 0)
        sqlite3_db_config(store->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_close(store->database);
    store->database = NULL;
    return code == SQLITE_FULL || code == SQLITE_IOERR || code == SQLITE_CANTOPEN;
}

bool store_open(struct store *store, const char *folder, struct store_contents *contents,
                struct error *error)
{
    *contents = (struct store_contents){0};
    *store = (struct store){.spool = spool_claim(folder, error)};
    if (store->spool < 0)
        return false;
    do {
        if (read_database(store, folder, contents, error)) {
            take_reserve(store);
            return true;
        }
        discard(contents);
    } while (abandon(store) && spend_reserve(store));
    close(store->spool);
    return error_set(error, error->status, "%s: %s", folder, error->text);
}

static bool write_change(struct store *store, const struct store_change *change,
                         struct error *error)
{
    const ProtobufCBinaryData *record = &change->record;
    sqlite3_stmt *statement = prepare(store, record->data ? "REPLACE INTO jobs VALUES (?, ?)"
                                                          : "DELETE FROM jobs WHERE id = ?");

    if (!statement)
        return database_error(store, error);
    sqlite3_bind_int64(statement, 1, (sqlite3_int64)change->id);
    if (record->data)
        sqlite3_bind_blob64(statement, 2, record->data, record->len, SQLITE_STATIC);
    sqlite3_step(statement);
    return finalize(store, statement, error);
}

static bool execute_with(struct store *store, const char *sql, const char *text,
                         struct error *error)
{
    sqlite3_stmt *statement = prepare(store, sql);

    if (!statement)
        return database_error(store, error);
    sqlite3_bind_text(statement, 1, text, -1, SQLITE_STATIC);
    sqlite3_step(statement);
    return finalize(store, statement, error);
}

static bool write_drain(struct store *store, struct store_drain drain, struct error *error)
{
    static const char clear[] =
        "DELETE FROM drained WHERE device IN (?1, '" STORE_BY_NAME "' || ?1)";
    static const char with_all[] = "INSERT INTO drained VALUES (?)";
    static const char by_name[] = "INSERT INTO drained VALUES ('" STORE_BY_NAME "' || ?)";

    return execute_with(store, clear, drain.device, error) &&
           (!drain.with_all || execute_with(store, with_all, drain.device, error)) &&
           (!drain.by_name || execute_with(store, by_name, drain.device, error));
}

/* Where the transaction that begins with this change ends. */
static size_t part_end(const struct store_batch *batch, size_t first)
{
    size_t end = first;

    for (size_t bytes = 0; end < batch->changes.count && bytes < TRANSACTION_BYTES; end++)
        bytes += CHANGE_BYTES + batch->changes.items[end].record.len;
    return end;
}

static bool transact(struct store *store, const struct store_batch *batch, size_t first, size_t end,
                     struct error *error)
{
    bool ok = execute(store, "BEGIN IMMEDIATE", error);

    for (size_t i = 0; ok && first == 0 && i < batch->drains.count; i++)
        ok = write_drain(store, batch->drains.items[i], error);
    for (size_t i = first; ok && i < end; i++)
        ok = write_change(store, &batch->changes.items[i], error);
    if (ok && execute(store, "COMMIT", error))
        return true;
    sqlite3_exec(store->database, "ROLLBACK", NULL, NULL, NULL);
    return false;
}

static void tidy(struct store *store, const struct store_change *change, bool is_stored)
{
    /* A deleted job's files go even if the commit failed, so that the retry may find room. */
    if (is_stored || !change->record.data)
        spool_remove(store->spool, change->id, change->obsolete_files);
    if (change->shorten_log)
        spool_shorten_log(store->spool, change->id);
}

bool store_commit(struct store *store, const struct store_batch *batch, struct error *error)
{
    size_t next = 0;
    bool ok = true;

    if (batch->has_new_files && fsync(store->spool) < 0)
        return error_set(error, GPUTASK_UNAVAILABLE, "cannot sync the spool: %s", strerror(errno));
    do {
        size_t end = part_end(batch, next);

        ok = ok && (transact(store, batch, next, end, error) ||
                    (spend_reserve(store) && transact(store, batch, next, end, error)));
        /* Do this now, because records grow as jobs end, and need the space of their inputs. */
        while (next < end)
            tidy(store, &batch->changes.items[next++], ok);
    } while (next < batch->changes.count);
    take_reserve(store);
    return ok;
}

void store_close(struct store *store)
{
    if (!store->database)
        return;
    sqlite3_close(store->database);
    close(store->spool);
    store->database = NULL;
}
