/*
** Erases deleted rows, at the commit.
**
** A DELETE is first an entry of the log like any other, by which the views take the row out of
** their open results. Then the row and all its corrections leave the log, and a tombstone in the
** index of corrections takes their place. Copies go too: from the list of dropped rows, and from
** the last error of a view. Only the blocks that held them are written, unless it costs little more
** to scrub the tables.
*/
#include "database/database.h"

typedef struct {
    MapNode node;
    Row row;
    int64_t deleted; /* the rowid of its DELETE */
} ErasedVersion;

typedef struct {
    Tally tally;
    bool quotes; /* its last error has a value of an erased row */
} ViewTally;

typedef struct {
    Stream *stream;
    char **error;
    Rows deletes;
    Sortables by_row; /* those, under the rowids of their rows */
    Sortables ids;    /* of all the entries that go */
    int64_t erased;   /* how many rows have gone so far */
    ARRAY(ViewTally) views;

    /* Only if the stream has dropped rows. */
    Map versions; /* by copy_hash() */
    Arena arena;
} Erase;

/* ---- Copies of a row ------------------------------------------------------------------------- */

/* An error may quote only the start of a long value, and an output may have changed its case. */
static bool mentions(Slice message, const Value *value) {
    enum { TELLING_BYTES = 12 };
    Quoted quoted = value_quote(value);
    Text text = value->type == VALUE_TEXT ? value_text(value) : text_of(quoted.text);
    text.size = text.size < TELLING_BYTES ? text.size : TELLING_BYTES;
    for (size_t i = 0; value_present(value) && text.size && i + text.size <= message.size; i++)
        if (text_same((Text){(const char *)message.data + i, text.size}, text))
            return true;
    return false;
}

/* A dropped row is a copy if it has the same unique value, or without one, all the same values. */
static int telling_count(const StreamDef *def, const Value *values) {
    return def->unique_count && unique_present(def, values) ? def->unique_count : def->column_count;
}

static int telling_column(const StreamDef *def, int count, int index) {
    return count == def->unique_count ? def->unique[index] : index;
}

static uint64_t copy_hash(const StreamDef *def, const Value *values) {
    uint64_t hash = 0;
    for (int i = 0, count = telling_count(def, values); i < count; i++) {
        int column = telling_column(def, count, i);
        hash = value_hash(&values[column], def->columns[column].collation, hash);
    }
    return hash;
}

static bool is_copy(const StreamDef *def, const Value *dropped, const Value *erased) {
    for (int i = 0, count = telling_count(def, erased); i < count; i++) {
        int column = telling_column(def, count, i);
        if (value_compare(&dropped[column], &erased[column], def->columns[column].collation) != 0)
            return false;
    }
    return true;
}

static int64_t deleted_by(const Erase *erase, const Row *entry) {
    size_t index = 0;
    SKIP_WHILE(index, erase->by_row.count - 1,
               erase->by_row.items[index].key < (uint64_t)row_target(entry));
    return sorted_row(&erase->by_row.items[index])->at.id;
}

static int remember_version(Erase *erase, const Row *entry, const Value *values) {
    ErasedVersion *version = arena_object(&erase->arena, sizeof *version);
    if (!version)
        return SQLITE_NOMEM;
    *version = (ErasedVersion){
        {NULL, copy_hash(erase->stream->def, values)}, *entry, deleted_by(erase, entry)};
    version->row.body = arena_copy(&erase->arena, entry->body, entry->size);
    return version->row.body ? map_add(&erase->versions, &version->node) : SQLITE_NOMEM;
}

/* Each version of a row is in one entry that gives it, and in one that takes it away. */
static int visit_erased(void *context, const Row *entry) {
    Erase *erase = context;
    const StreamDef *def = erase->stream->def;
    Value values[MAX_COLUMNS];
    if (!row_removes(entry))
        return SQLITE_OK;
    if (!record_decode(def, row_record(entry), entry->at.time, values, def->column_count))
        return SQLITE_CORRUPT_VTAB;
    for (size_t i = 0; i < erase->views.count; i++) {
        ViewTally *view = &erase->views.items[i];
        Slice message = bytes_slice(&view->tally.last_error);
        for (int column = 0; column < def->column_count && message.size; column++)
            view->quotes |= column != def->time && mentions(message, &values[column]);
    }
    return erase->stream->head.kept_drops ? remember_version(erase, entry, values) : SQLITE_OK;
}

void stream_count_erased_drop(Stream *stream) {
    stream->head.kept_drops -= stream->head.kept_drops > 0;
    stream->head.erased_drops++;
}

/* One that was dropped after the DELETE is another row. */
static int filter_copy(void *context, Entry *entry, bool *keep) {
    Erase *erase = context;
    const StreamDef *def = erase->stream->def;
    Value values[MAX_COLUMNS], erased[MAX_COLUMNS];
    Dropped dropped;
    if (!dropped_decode(entry, &dropped) ||
        !values_decode(dropped.values, values, (size_t)def->column_count, PACK_DECIMALS))
        return SQLITE_CORRUPT_VTAB;
    const ErasedVersion *version = map_first(&erase->versions, copy_hash(def, values));
    for (*keep = true; version && *keep; version = map_next(&version->node)) {
        record_decode(def, row_record(&version->row), version->row.at.time, erased,
                      def->column_count);
        *keep = dropped.id > version->deleted || !is_copy(def, values, erased);
    }
    if (!*keep)
        stream_count_erased_drop(erase->stream);
    return SQLITE_OK;
}

/* A duplicate came after its original, so if only those were dropped, earlier ones are not read. */
static int erase_copies(Erase *erase) {
    Stream *stream = erase->stream;
    int64_t first = (int64_t)erase->by_row.items->key;
    for (Drop reason = 0; reason < DROP_COUNT; reason++)
        first = reason != DROP_DUPLICATE && stream->head.dropped[reason] ? 1 : first;
    int rc = erase->versions.count ? blocks_filter(&stream->log.dropped, first, HEAD_ID,
                                                   filter_copy, erase, erase->error)
                                   : SQLITE_OK;
    map_free(&erase->versions, NULL);
    arena_clear(&erase->arena);
    return rc;
}

/* ---- The entries of a row -------------------------------------------------------------------- */

/* Lists the row's entries, and leaves its tombstone. The index names an UPDATE by its second. */
static int bury_row(Erase *erase, const Row *entry) {
    Stream *stream = erase->stream;
    Corrections *index = &stream->log.corrections;
    int64_t id = row_target(entry);
    TRY(clocks_keep(&stream->clocks, &stream->buffer, &stream->head, entry, erase->error));
    TRY(array_push(&erase->ids, (Sortable){(uint64_t)id, NULL}));
    TRY(array_push(&erase->ids, (Sortable){(uint64_t)entry->at.id, NULL}));
    for (Correction item = {.id = id};;) {
        TRY(corrections_step(index, &item, erase->error));
        if (item.id != id || item.entry == entry->at.id)
            break;
        TRY(array_push(&erase->ids, (Sortable){(uint64_t)item.entry - 1, NULL}));
        TRY(array_push(&erase->ids, (Sortable){(uint64_t)item.entry, NULL}));
    }
    return corrections_bury(index, tombstone_of(stream->def, entry), erase->error);
}

static int erase_rows(Erase *erase) {
    Stream *stream = erase->stream;
    erase->by_row.count = erase->ids.count = 0;
    for (size_t i = 0; i < erase->deletes.count; i++) {
        const Row *entry = &erase->deletes.items[i];
        TRY(array_push(&erase->by_row, (Sortable){(uint64_t)row_target(entry), entry}));
    }
    TRY(sort_stable(erase->by_row.items, erase->by_row.count));
    for (size_t i = 0; i < erase->by_row.count; i++)
        TRY(bury_row(erase, sorted_row(&erase->by_row.items[i])));
    TRY(sort_distinct(&erase->ids));
    TRY(buffer_erase(&stream->buffer, &stream->head, &erase->ids, visit_erased, erase,
                     erase->error));
    stream->saved = stream->buffer.tail.count;
    erase->erased += (int64_t)erase->deletes.count;
    return erase_copies(erase);
}

/* As many are taken at once as the cache's budget allows, so that each block is written seldom. */
static int erase_in_pieces(Erase *erase) {
    enum { BYTES_FOR_EACH = 256 };
    Stream *stream = erase->stream;
    Rows *deletes = &erase->deletes;
    size_t budget = database_of(stream)->connection->cache.budget;
    LogRange range = {stream->head.deleted_from - 1, .last = stream->head.last_id};
    while (range.after < range.last) {
        TRY(buffer_read_deletes(&stream->buffer, &range, deletes, erase->error));
        bool is_full = 2 * deletes->bytes.used + BYTES_FOR_EACH * deletes->count > budget;
        if (deletes->count && (is_full || range.after == range.last)) {
            TRY(erase_rows(erase));
            rows_clear(deletes);
        }
    }
    return SQLITE_OK;
}

/* ---- Stray copies ---------------------------------------------------------------------------- */

static int scrub_tables(Stream *stream, char **error) {
    const ViewWriters *writers = writers_of(stream);
    TRY(shadow_scrub(&stream->log.shadow, SHADOW_STREAM, error));
    for (size_t i = 0; i < writers->count; i++)
        TRY(shadow_scrub(&writers->items[i]->view.shadow, SHADOW_VIEW, error));
    return SQLITE_OK;
}

int stream_scrub(Stream *stream, char **error) {
    bool is_secure;
    TRY(shadow_deletes_securely(&stream->log.shadow, &is_secure, error));
    if (!is_secure)
        return SQLITE_OK;
    TRY(scrub_tables(stream, error));
    return buffer_wipe(&stream->buffer, error);
}

/*
** SQL cannot tell in which page SQLite has left a stray copy, so only scrubbing whole tables is
** sure. That is done where it costs about as much as the erasing did.
*/
int stream_scrub_after(Stream *stream, int64_t erased, char **error) {
    enum { ROWS_SCRUBBED_FOR_EACH = 1024 };
    bool is_secure;
    TRY(shadow_deletes_securely(&stream->log.shadow, &is_secure, error));
    if (!is_secure)
        return SQLITE_OK;
    if (stream->head.last_id / ROWS_SCRUBBED_FOR_EACH < erased)
        TRY(scrub_tables(stream, error));
    return buffer_scrub_later(&stream->buffer, error);
}

/* ---- The whole stream ------------------------------------------------------------------------ */

/*
** The cached strips and clocks have had every DELETE, and stay. Any other connection finds that the
** history is not the one that it knew, as does this one after a rollback, and starts afresh.
*/
static int erase_all(Erase *erase, int64_t *unscrubbed) {
    Stream *stream = erase->stream;
    const ViewWriters *writers = writers_of(stream);
    char **error = erase->error;
    for (size_t i = 0; i < writers->count; i++) {
        TRY(array_push(&erase->views, (ViewTally){0}));
        TRY(tally_load(&erase->views.items[i].tally, &writers->items[i]->view.shadow, error));
    }
    TRY(erase_in_pieces(erase));
    for (size_t i = 0; i < writers->count; i++) {
        ViewTally *view = &erase->views.items[i];
        view->tally.last_error.count = 0;
        if (view->quotes)
            TRY(tally_save(&view->tally, &writers->items[i]->view.shadow, error));
    }
    if (unscrubbed)
        *unscrubbed += erase->erased;
    else
        TRY(stream_scrub_after(stream, erase->erased, error));
    stream->head.deleted_from = 0;
    sqlite3_randomness(sizeof stream->head.history, &stream->head.history);
    return stream_revise(stream, error);
}

int stream_erase_deleted(Stream *stream, int64_t *unscrubbed, char **error) {
    if (!stream->head.deleted_from || stream->head.applied < stream->head.last_id)
        return SQLITE_OK;
    TRY(stream_save(stream, error));
    Erase erase = {stream, .error = error};
    int rc = erase_all(&erase, unscrubbed);
    if (rc != SQLITE_OK)
        stream_tear(stream);
    for (size_t i = 0; i < erase.views.count; i++)
        array_free(&erase.views.items[i].tally.last_error);
    array_free(&erase.views);
    rows_free(&erase.deletes);
    array_free(&erase.by_row);
    array_free(&erase.ids);
    map_free(&erase.versions, NULL);
    arena_free(&erase.arena);
    return rc;
}
