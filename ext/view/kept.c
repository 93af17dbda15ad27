/*
** Stores what a view keeps of expired rows; pass_neighbours() says which rows those are.
**
** They are records in the view's config table, one for each hash of a key, and have only the
** columns that the view reads. One more record has the line: they stand for all the rows before it,
** and from there on the stream still has every row. The line is moved up just before the stream
** frees the space of expired rows, which it does in no order.
**
** For a layer, the expired rows are the results that its source's keep_results removes. It is shown
** each of those as it goes, and has no use for the line.
*/
#include "view/internal.h"

#define LINE_RECORD "kept"

static const View *view_of(const KeptRows *kept) {
    return &kept->writer->view;
}

/* ---- The line -------------------------------------------------------------------------------- */

static int save_line(KeptRows *kept, int64_t line, char **error) {
    uint8_t record[1 + MAX_VARINT] = {kept->rows.whole};
    Slice value = {record, (size_t)(put_signed(record + 1, line) - record)};
    TRY(config_put(&view_of(kept)->shadow, LINE_RECORD, value, error));
    kept->rows.line = line;
    return SQLITE_OK;
}

static int load_line(KeptRows *kept, char **error) {
    Bytes record = {0};
    int rc = config_get(&view_of(kept)->shadow, LINE_RECORD, &record, error);
    Reader reader = reader_of(bytes_slice(&record));
    kept->rows.whole = read_varint(&reader);
    kept->rows.line = read_signed(&reader);
    array_free(&record);
    return rc;
}

/* A view that has kept nothing so far has only the rows that remain. */
static int start_keeping(KeptRows *kept, char **error) {
    const View *view = view_of(kept);
    int64_t line = view->origin.stream.least_time;
    if (!view->source)
        line = saturate(wide_max(view->other ? view->origin.other.least_time : line,
                                 view_members(view)->purged));
    kept->rows.whole = line == INT64_MIN;
    return save_line(kept, line, error);
}

/* ---- The records of rows --------------------------------------------------------------------- */

typedef struct {
    char text[24];
} RecordName;

static RecordName record_name(uint64_t hash) {
    RecordName name;
    sqlite3_snprintf(sizeof name.text, name.text, KEPT_RECORD_PREFIX "%016llx",
                     (sqlite3_uint64)hash);
    return name;
}

static int kept_damaged(const View *view, char **error) {
    return shadow_damaged(&view->shadow, "the rows that it keeps are damaged", error);
}

/* Adds the rows of the record in a statement's first column. */
static int decode_rows(const View *view, sqlite3_stmt *statement, Rows *out, char **error) {
    const StreamDef *def = view_question(view)->members;
    Slice value;
    TRY(sql_blob(statement, 0, &value));
    if (!checksum_strip(&value, 0))
        return kept_damaged(view, error);
    for (Reader reader = reader_of(value); !reader_done(&reader);) {
        Row row = {.at.time = read_signed(&reader), .stamp.clock = NO_CLOCK};
        row.at.id = read_count(&reader);
        Slice record = read_sized(&reader);
        if (reader.bad)
            return kept_damaged(view, error);
        Key key = record_key(def, record);
        row.hash = key.hash;
        row.key_size = (uint32_t)key.bytes.size;
        TRY(rows_encode(out, &row, record));
    }
    return SQLITE_OK;
}

static int encode_row(Position at, Slice record, Bytes *out) {
    uint8_t *end = bytes_room(out, 3 * (size_t)MAX_VARINT + record.size);
    if (!end)
        return SQLITE_NOMEM;
    end = put_varint(put_signed(end, at.time), (uint64_t)at.id);
    bytes_end(out, put_slice(put_varint(end, record.size), record));
    return SQLITE_OK;
}

/* Prepares one of the statements if need be, and binds the name of the hash's record. */
static int start_statement(KeptRows *kept, sqlite3_stmt **statement, const char *sql, uint64_t hash,
                           char **error) {
    const Shadow *shadow = &view_of(kept)->shadow;
    if (!*statement)
        TRY(sql_prepare(shadow->db, statement, error, sql, shadow->schema, shadow->name));
    return sqlite3_bind_text(*statement, 1, record_name(hash).text, -1, SQLITE_TRANSIENT);
}

/* Replaces `kept->stored` by the rows of all the keys with this hash. */
static int read_record(KeptRows *kept, uint64_t hash, char **error) {
    bool found;
    rows_clear(&kept->stored);
    TRY(start_statement(kept, &kept->select,
                        "SELECT value FROM \"%w\".\"%w_config\" WHERE name = ?", hash, error));
    TRY(sql_step(kept->select, &found, error));
    int rc = found ? decode_rows(view_of(kept), kept->select, &kept->stored, error) : SQLITE_OK;
    sqlite3_reset(kept->select);
    return rc;
}

/* Stores `kept->record`, or with no rows in it, removes the hash's. */
static int write_record(KeptRows *kept, uint64_t hash, char **error) {
    Bytes *record = &kept->record;
    if (record->count == 0) {
        TRY(start_statement(kept, &kept->remove, "DELETE FROM \"%w\".\"%w_config\" WHERE name = ?",
                            hash, error));
        return sql_run(kept->remove, error);
    }
    TRY(checksum_append(record, 0, 0));
    TRY(start_statement(kept, &kept->replace, "REPLACE INTO \"%w\".\"%w_config\" VALUES (?, ?)",
                        hash, error));
    TRY(sqlite3_bind_blob64(kept->replace, 2, record->items, record->count, SQLITE_TRANSIENT));
    return sql_run(kept->replace, error);
}

static bool has_view_key(const KeptRows *kept, const Row *row, Key key) {
    return key_equal(view_question(view_of(kept))->members, row_key(row), key.bytes);
}

static int load_key(Kept *rows, Key key, Rows *out, char **error) {
    KeptRows *kept = (KeptRows *)rows;
    TRY(read_record(kept, key.hash, error));
    for (size_t i = 0; i < kept->stored.count; i++)
        if (has_view_key(kept, &kept->stored.items[i], key))
            TRY(rows_add(out, &kept->stored.items[i]));
    return SQLITE_OK;
}

int kept_open(ViewWriter *writer, Kept **out, char **error) {
    KeptRows *kept = writer->kept_by ? writer->kept_by : &writer->kept;
    bool stored;
    *out = view_keeps_rows(&writer->view) ? &kept->rows : NULL;
    if (!*out || kept->knows_line)
        return SQLITE_OK;
    kept->writer = writer;
    kept->rows.load = load_key;
    TRY(config_has(&writer->view.shadow, LINE_RECORD, &stored, error));
    TRY(stored ? load_line(kept, error) : start_keeping(kept, error));
    kept->knows_line = true;
    return SQLITE_OK;
}

/* ---- Choosing a key's rows afresh ------------------------------------------------------------ */

typedef struct {
    KeptRows *kept;
    int64_t line; /* the rows before this are chosen from */
    Pass pass;
    Rows chosen;
    Bytes record;
    bool needed[MAX_COLUMNS];

    /* For a stream's rows. */
    Map seen;
    Arena arena; /* of the keys that have been seen */
    Rows logged, rekeyed;

    /* For a source's results. */
    Input input;
    ArraySource source;
    Sortables by_key, candidates;
} Keeping;

static void need_cells(Keeping *keeping, const CellList *cells) {
    for (size_t i = 0; i < cells->count; i++)
        if (cells->items[i].column >= 0)
            keeping->needed[cells->items[i].column] = true;
}

/* The stream's own key stays too, so that range_forget can find the row. */
static void keeping_start(Keeping *keeping, Input *rows, char **error) {
    ViewWriter *writer = keeping->kept->writer;
    const View *view = &writer->view;
    const StreamDef *def = view_question(view)->members;
    const StreamDef *stream = (view->source ? view->stream : view_members(view))->def;
    keeping->pass = pass_start(&writer->engine, rows, (Target){0}, NULL, error);
    for (int i = 0; i < def->column_count; i++)
        keeping->needed[i] = i < def->key_count || i == def->time ||
                             columns_find(stream->columns, stream->key_count,
                                          text_of(def->columns[i].name)) != NO_COLUMN;
    need_cells(keeping, &writer->program.plan.members);
    if (view->source) /* its kept rows meet WHERE again */
        need_cells(keeping, &writer->program.plan.tested);
}

static int keeping_end(Keeping *keeping, int rc) {
    map_free(&keeping->seen, NULL);
    arena_free(&keeping->arena);
    rows_free(&keeping->logged);
    rows_free(&keeping->rekeyed);
    rows_free(&keeping->chosen);
    array_free(&keeping->record);
    array_free(&keeping->by_key);
    array_free(&keeping->candidates);
    return pass_end(&keeping->pass, rc);
}

static int encode_needed(Keeping *keeping, const Row *row) {
    const View *view = view_of(keeping->kept);
    const StreamDef *def = view_question(view)->members;
    Value values[MAX_COLUMNS];
    if (!record_decode(def, row_record(row), row->at.time, values, def->column_count))
        return kept_damaged(view, keeping->pass.error);
    for (int i = 0; i < def->column_count; i++)
        values[i] = keeping->needed[i] ? values[i] : (Value){0};
    TRY(record_encode(def, values, PACK_DECIMALS, &keeping->record, &(size_t){0},
                      keeping->pass.error));
    return encode_row(row->at, bytes_slice(&keeping->record), &keeping->kept->record);
}

static int keep_key(Keeping *keeping, Key key) {
    KeptRows *kept = keeping->kept;
    rows_clear(&keeping->chosen);
    TRY(pass_neighbours(&keeping->pass, key, keeping->line, &keeping->chosen));
    TRY(read_record(kept, key.hash, keeping->pass.error));
    kept->record.count = 0;
    for (size_t i = 0; i < kept->stored.count; i++) {
        const Row *row = &kept->stored.items[i];
        if (!has_view_key(kept, row, key))
            TRY(encode_row(row->at, row_record(row), &kept->record));
    }
    for (size_t i = 0; i < keeping->chosen.count; i++)
        TRY(encode_needed(keeping, &keeping->chosen.items[i]));
    return write_record(kept, key.hash, keeping->pass.error);
}

/* ---- The rows of a stream -------------------------------------------------------------------- */

typedef struct {
    MapNode node;
    Slice key;
} DoneKey;

/* Each key is done once, at the first of its entries that the line passes. */
static int keep_key_once(Keeping *keeping, const Row *entry) {
    DoneKey *seen = map_first(&keeping->seen, entry->hash);
    while (seen && !has_view_key(keeping->kept, entry, (Key){entry->hash, seen->key}))
        seen = map_next(&seen->node);
    if (seen)
        return SQLITE_OK;
    Slice key = row_key(entry);
    if (!(seen = arena_object(&keeping->arena, sizeof *seen + key.size)))
        return SQLITE_NOMEM;
    put_slice((uint8_t *)(seen + 1), key);
    *seen = (DoneKey){{NULL, entry->hash}, {(uint8_t *)(seen + 1), key.size}};
    TRY(map_add(&keeping->seen, &seen->node));
    return keep_key(keeping, (Key){entry->hash, seen->key});
}

static int keep_entries(Keeping *keeping, const Rows *entries) {
    const View *view = view_of(keeping->kept);
    const Question *question = view_question(view);
    for (size_t i = 0; i < entries->count; i++) {
        const Row *entry = &entries->items[i];
        bool passed = entry->at.time >= keeping->kept->rows.line && entry->at.time < keeping->line;
        if (passed && question->rekeyed && !view->other) {
            rows_clear(&keeping->rekeyed);
            TRY(rows_add_rekeyed(&keeping->rekeyed, view->stream->def, question->members, entry,
                                 &passed));
            entry = keeping->rekeyed.items;
        }
        if (passed)
            TRY(keep_key_once(keeping, entry));
    }
    return SQLITE_OK;
}

static int keep_from_stream(Keeping *keeping, Stream *stream) {
    const Manifest *manifest = &stream->buffer.manifest;
    int64_t old_line = keeping->kept->rows.line;
    for (size_t i = 0; i < manifest->count; i++) {
        Run run = manifest->items[i];
        LogRange range = {run.first_id - 1, run.last_id, old_line, TAIL_ROWS, TAIL_BYTES};
        while (run.least < keeping->line && run.greatest >= old_line && range.after < range.last) {
            rows_clear(&keeping->logged);
            TRY(log_read(&stream->log, &range, &keeping->logged, keeping->pass.error));
            TRY(keep_entries(keeping, &keeping->logged));
        }
    }
    return keep_entries(keeping, &stream->buffer.tail);
}

int kept_advance(ViewWriter *writer, char **error) {
    Stream *stream = view_members(&writer->view);
    Keeping keeping = {&writer->kept, .line = head_least_time(&stream->head)};
    StreamInput members =
        stream_input(clocks_of(stream, &stream->head), view_question(&writer->view)->members,
                     stream->head.last_id, INT64_MIN, INT64_MAX);
    TRY(kept_open(writer, &members.input.kept, error));
    if (!members.input.kept || keeping.line <= writer->kept.rows.line)
        return SQLITE_OK;
    TRY(view_writer_compile(writer, stream->host, error));
    keeping_start(&keeping, &members.input, error);
    int rc = keep_from_stream(&keeping, stream);
    if (rc == SQLITE_OK)
        rc = save_line(&writer->kept, keeping.line, error);
    if (keeping.seen.count) /* the records make sense only with their line */
        rc = stream_end_writes(stream, rc);
    return keeping_end(&keeping, rc);
}

/* ---- The results of a source ----------------------------------------------------------------- */

static Source *open_candidates(Input *input, Key key) {
    (void)key;
    return &((Keeping *)((char *)input - offsetof(Keeping, input)))->source.source;
}

/* Results are removed in no certain order, so it chooses among those and all that it had. */
static int keep_removed_key(Pass *pass, Key key, Sortable *removed, size_t count) {
    Keeping *keeping = (Keeping *)((char *)pass - offsetof(Keeping, pass));
    Sortables *candidates = &keeping->candidates;
    const Rows *had = &keeping->logged;
    rows_clear(&keeping->logged);
    TRY(load_key(&keeping->kept->rows, key, &keeping->logged, pass->error));
    for (candidates->count = 0; candidates->count < count + had->count;) {
        size_t i = candidates->count;
        const Row *row = i < count ? sorted_row(&removed[i]) : &had->items[i - count];
        TRY(array_push(candidates, (Sortable){(uint64_t)row->at.id, row}));
    }
    TRY(sort_distinct(candidates));
    TRY(rows_sort_by_time(candidates->items, candidates->count));
    keeping->source = array_source(candidates->items, candidates->count);
    return keep_key(keeping, key);
}

static int keep_removed(ViewWriter *layer, char **error) {
    Rows *removed = &layer->kept.removed;
    Keeping keeping = {&layer->kept, .line = INT64_MAX,
                       .input = {.open = open_candidates,
                                 .as_of = INT64_MAX - 1,
                                 .least = INT64_MIN,
                                 .greatest = INT64_MAX}};
    TRY(kept_open(layer, &(Kept *){NULL}, error));
    TRY(view_writer_compile(layer, layer->view.stream->host, error));
    keeping_start(&keeping, &keeping.input, error);
    int rc = rows_sort_by_hash(removed->items, removed->count, &keeping.by_key);
    if (rc == SQLITE_OK)
        rc = pass_run(&keeping.pass, keep_removed_key, view_question(&layer->view)->members,
                      &keeping.by_key);
    rows_clear(removed);
    return keeping_end(&keeping, rc);
}

int kept_note_removal(const View *source, const Result *result, char **error) {
    for (Layer *layer = source->above; layer; layer = layer->next) {
        ViewWriter *writer = writer_of(layer);
        if (view_keeps_rows(&writer->view))
            TRY(view_input_add_row(&layer->input, result, &writer->kept.removed, error));
        if (writer->kept.removed.count >= CHUNK_ROWS)
            TRY(keep_removed(writer, error));
    }
    return SQLITE_OK;
}

int kept_store_removals(const View *source, char **error) {
    for (Layer *layer = source->above; layer; layer = layer->next)
        if (writer_of(layer)->kept.removed.count)
            TRY(stream_end_writes(source->stream, keep_removed(writer_of(layer), error)));
    return SQLITE_OK;
}

/* ---- Going through them all ------------------------------------------------------------------ */

/* Reads the first record after the one for the rows in `rows`, in their place. */
static int read_next_record(const View *view, sqlite3_stmt *statement, Rows *rows, char **error) {
    RecordName after = rows->count ? record_name(rows->items->hash) : (RecordName){""};
    const char *name;
    bool found;
    rows_clear(rows);
    TRY(sqlite3_bind_text(statement, 1, after.text, -1, SQLITE_TRANSIENT));
    TRY(sql_step(statement, &found, error));
    if (!found)
        return SQLITE_OK;
    TRY(decode_rows(view, statement, rows, error));
    TRY(sql_text(statement, 1, &name));
    bool in_place = rows->count && strcmp(name, record_name(rows->items->hash).text) == 0;
    sqlite3_reset(statement);
    return in_place ? SQLITE_OK : kept_damaged(view, error);
}

/* What is to become of each row. One that the filter keeps may lose a value. */
typedef struct {
    KeptRows *kept;
    KeptFilter filter; /* or NULL to keep all */
    void *context;
    int dropped; /* the value's index, or NO_COLUMN */
    Bytes room;
} KeptEdit;

static int edit_record(KeptEdit *edit, const Rows *rows, char **error) {
    KeptRows *kept = edit->kept;
    bool changed = edit->dropped != NO_COLUMN;
    kept->record.count = 0;
    for (const Row *row = rows->items; row < rows->items + rows->count; row++) {
        Slice record = row_record(row);
        bool keep = true;
        if (edit->filter)
            TRY(edit->filter(edit->context, row, &keep));
        if (edit->dropped != NO_COLUMN) {
            TRY(values_remove(record, edit->dropped, &edit->room));
            record = bytes_slice(&edit->room);
        }
        changed |= !keep;
        if (keep)
            TRY(encode_row(row->at, record, &kept->record));
    }
    return changed ? write_record(kept, rows->items->hash, error) : SQLITE_OK;
}

/* With no edit it only reads them. */
static int each_record(const View *view, KeptEdit *edit, char **error) {
    sqlite3_stmt *statement = NULL;
    Rows rows = {0};
    int rc =
        sql_prepare(view->shadow.db, &statement, error,
                    "SELECT value, name FROM \"%w\".\"%w_config\" "
                    "WHERE name > max(?, %Q) AND name < %Q ORDER BY name",
                    view->shadow.schema, view->shadow.name, KEPT_RECORD_PREFIX, KEPT_RECORDS_END);
    while (rc == SQLITE_OK && (rc = read_next_record(view, statement, &rows, error)) == SQLITE_OK &&
           rows.count)
        rc = edit ? edit_record(edit, &rows, error) : SQLITE_OK;
    sqlite3_finalize(statement);
    rows_free(&rows);
    return rc;
}

int kept_filter(ViewWriter *writer, KeptFilter filter, void *context, char **error) {
    KeptEdit edit = {&writer->kept, filter, context, .dropped = NO_COLUMN};
    writer->kept.writer = writer;
    return each_record(&writer->view, &edit, error);
}

int kept_drop_column(ViewWriter *writer, int column, char **error) {
    KeptEdit edit = {&writer->kept,
                     .dropped = record_index(view_question(&writer->view)->members, column)};
    writer->kept.writer = writer;
    int rc = each_record(&writer->view, &edit, error);
    array_free(&edit.room);
    return rc;
}

int kept_lacks_neighbours(ViewWriter *writer, char **error) {
    TRY(kept_open(writer, &(Kept *){NULL}, error));
    writer->kept.rows.whole = false;
    return save_line(&writer->kept, writer->kept.rows.line, error);
}

int kept_check(const View *view, char **error) {
    Bytes record = {0};
    int rc = config_get_if_any(&view->shadow, LINE_RECORD, &record, error);
    array_free(&record);
    return rc == SQLITE_OK ? each_record(view, NULL, error) : rc;
}

int kept_erase(const Shadow *view, char **error) {
    return sql_exec(view->db, error,
                    "DELETE FROM \"%w\".\"%w_config\" WHERE name >= 'kept' AND name < 'kept!'",
                    view->schema, view->name);
}
