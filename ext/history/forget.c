/*
** range_forget: erases one key from a stream and its views.
**
** The key's entries leave the log and the list of dropped rows, and its own results are taken out
** without a word to the sinks. Other results that its rows had a part in, under another key or in a
** join, are then computed afresh. With secure_delete on, stray copies are scrubbed from both files.
*/
#include "database/database.h"
#include "history/internal.h"
#include "source/source.h"

typedef struct {
    Rewrite rewrite;
    Forget *forget;
    bool found;        /* an entry of any kind */
    bool needs_ids;    /* some view's results can be told only by their rowids */
    bool owes_deletes; /* some had gone already, and their sinks have yet to be told */
    Sortables ids;     /* of the key's rows */
    const View *view;  /* whose results are being erased */
    size_t keeper;     /* the index among the stream's writers of the one whose kept rows are */
    Rows rekeyed;
} Erasing;

/* Where a column of the stream's key stands among the first `count` of an anchor, or NO_COLUMN. */
static int find_key_column(const View *view, int key_column, int count) {
    return columns_find(view_question(view)->anchors->columns, count,
                        text_of(view->stream->def->columns[key_column].name));
}

/* How many columns of the stream a result shows. */
static int shown_count(const View *view) {
    const Question *question = view_question(view);
    return question_has_windows(question) ? question->anchors->key_count
                                          : question->anchors->shown_count;
}

/* In a layer a column of that name might be an output of its source. */
static bool holds_stream_key(const View *view, int count) {
    for (int i = 0; i < view->stream->def->key_count; i++)
        if (find_key_column(view, i, count) == NO_COLUMN)
            return false;
    return !view->source || holds_stream_key(view->source, shown_count(view->source));
}

/* False if its rowids are those of windows. */
static bool has_stream_rowids(const View *view) {
    return !question_has_windows(view_question(view)) &&
           (!view->source || has_stream_rowids(view->source));
}

static bool needs_ids(const View *view, const Stream *stream) {
    return view->stream == stream && has_stream_rowids(view) &&
           !holds_stream_key(view, shown_count(view));
}

/* True if one key's rows can have a part in results that are not that key's own. */
static bool mixes_keys(const View *view, const Stream *stream) {
    return view->other ? view->other == stream
                       : !holds_stream_key(view, view_question(view)->anchors->key_count);
}

static bool has_key(Erasing *erasing, Slice record) {
    bool same =
        key_equal_by_value(erasing->rewrite.stream->def, record, erasing->forget->key.bytes);
    erasing->found |= same;
    return same;
}

static int note_id(Erasing *erasing, int64_t id) {
    return erasing->needs_ids ? array_push(&erasing->ids, (Sortable){(uint64_t)id, NULL})
                              : SQLITE_OK;
}

static int trace_erased(Erasing *erasing, const Row *entry) {
    for (size_t i = 0; i < erasing->rewrite.views.count; i++) {
        Rebuild *rebuild = &erasing->rewrite.views.items[i];
        if (mixes_keys(&rebuild->writer->view, erasing->rewrite.stream))
            TRY(traces_add(&rebuild->removed, &rebuild->writer->view, entry));
    }
    return SQLITE_OK;
}

/* An expired row may or may not still be in the log, so it must not change others' results. */
static int filter_row(void *context, Entry *entry, bool *keep) {
    Erasing *erasing = context;
    const Stream *stream = erasing->rewrite.stream;
    Row row;
    if (!row_decode(entry, &row))
        return SQLITE_CORRUPT_VTAB;
    *keep = !has_key(erasing, row_key(&row));
    if (*keep)
        return SQLITE_OK;
    TRY(note_id(erasing, row_target(&row)));
    TRY(rewrite_unindex(&erasing->rewrite, &row));
    if (row.at.time < stream->head.line)
        return SQLITE_OK;
    erasing->forget->removed += (row.kind == KIND_ROW) - (row.kind == KIND_DELETE);
    row.hash = erasing->forget->key.hash;
    return row.at.id <= stream->head.applied ? trace_erased(erasing, &row) : SQLITE_OK;
}

/* A frozen result may still have a row of the key that was deleted long ago. */
static int forget_tombstone(void *context, const Correction *tombstone) {
    Erasing *erasing = context;
    if (tombstone->hash != erasing->forget->key.hash)
        return SQLITE_OK;
    erasing->found = true;
    TRY(note_id(erasing, tombstone->id));
    return rewrite_trace_erased(&erasing->rewrite, tombstone, true);
}

static int filter_dropped(void *context, Entry *entry, bool *keep) {
    Erasing *erasing = context;
    Head *head = &erasing->rewrite.stream->head;
    Dropped dropped;
    if (!dropped_decode(entry, &dropped))
        return SQLITE_CORRUPT_VTAB;
    *keep = !has_key(erasing, dropped.values);
    head->kept_drops -= !*keep && head->kept_drops > 0;
    head->erased_drops += !*keep;
    return SQLITE_OK;
}

/* For a record that is not under the stream's key, but has that among its first `count` columns. */
static int shows_key(const Erasing *erasing, const StreamDef *columns, int count, Entry entry,
                     bool *out) {
    const View *view = erasing->view;
    const StreamDef *def = erasing->rewrite.stream->def;
    Value shown[MAX_COLUMNS];
    if (!record_decode(columns, entry.body, entry.at.time, shown, count))
        return blocks_damaged(&view->results, entry.at.id, erasing->rewrite.error);
    Reader key = reader_of(erasing->forget->key.bytes);
    *out = true;
    for (int i = 0; i < def->key_count && *out; i++) {
        Value value = read_value(&key);
        int column = columns_find(columns->columns, count, text_of(def->columns[i].name));
        *out = value_compare(&value, &shown[column], def->columns[i].collation) == 0;
    }
    return SQLITE_OK;
}

/* A result found by its key also gives away the rowid of a row that may have left the log. */
static int filter_by_key(void *context, Result *result, bool *keep) {
    Erasing *erasing = context;
    const Question *question = view_question(erasing->view);
    bool is_own = false;
    if (question->rekeyed || question->source)
        TRY(shows_key(erasing, question->anchors, shown_count(erasing->view),
                      (Entry){result->at, result->shown}, &is_own));
    else
        is_own = has_key(erasing, result->shown);
    erasing->found |= is_own;
    *keep = !is_own || (result->flags & RESULT_GONE);
    erasing->owes_deletes |= is_own && *keep;
    return is_own && has_stream_rowids(erasing->view) ? note_id(erasing, result->at.id) : SQLITE_OK;
}

static int filter_by_id(void *context, Result *result, bool *keep) {
    const Sortables *ids = &((const Erasing *)context)->ids;
    uint64_t id = (uint64_t)result->at.id;
    size_t index = 0;
    SKIP_WHILE(index, ids->count, ids->items[index].key < id);
    *keep = index == ids->count || ids->items[index].key != id || (result->flags & RESULT_GONE);
    return SQLITE_OK;
}

static int filter_results(Erasing *erasing, View *view, ResultEditor filter) {
    erasing->view = view;
    return results_edit(view, &(ResultEdit){ALL_RESULTS, filter, erasing, .keeps_marks = true},
                        erasing->rewrite.error);
}

static int erase_own_results(Erasing *erasing) {
    const Rewrite *rewrite = &erasing->rewrite;
    const ViewWriters *writers = &member_of(rewrite->stream)->writers;
    for (size_t i = 0; i < writers->count; i++) {
        View *view = &writers->items[i]->view;
        if (view->stream == rewrite->stream && holds_stream_key(view, shown_count(view)))
            TRY(filter_results(erasing, view, filter_by_key));
    }
    TRY(sort_distinct(&erasing->ids));
    for (size_t i = 0; i < writers->count; i++) {
        View *view = &writers->items[i]->view;
        if (needs_ids(view, rewrite->stream))
            TRY(filter_results(erasing, view, filter_by_id));
    }
    /* That brought back every parked block. Any that is left was a damaged view's, now dropped. */
    return blocks_erase(&rewrite->stream->log.rows, LAST_BLOCK_ID + 1, HEAD_ID - 1, rewrite->error);
}

/* The results of other keys that held the row are computed again. */
static int filter_kept(void *context, const Row *row, bool *keep) {
    Erasing *erasing = context;
    Stream *stream = erasing->rewrite.stream;
    ViewWriter *writer = member_of(stream)->writers.items[erasing->keeper];
    const View *view = erasing->view = &writer->view;
    const StreamDef *def = view_question(view)->members;
    bool is_own = false;
    TRY(shows_key(erasing, def, def->column_count, (Entry){row->at, row_record(row)}, &is_own));
    erasing->found |= is_own;
    *keep = !is_own;
    if (!is_own || !mixes_keys(view, stream))
        return SQLITE_OK;
    if (view->source)
        return view_input_note_gone(&writer->layer.input, row);
    rows_clear(&erasing->rekeyed);
    TRY(rows_add_rekeyed(&erasing->rekeyed, def, stream->def, row, &is_own));
    return traces_add(&erasing->rewrite.views.items[erasing->keeper].restamped, view,
                      erasing->rekeyed.items);
}

/* Call before the log is changed, so that every expired row that some result holds is met here. */
static int erase_kept_rows(Erasing *erasing) {
    Stream *stream = erasing->rewrite.stream;
    const ViewWriters *writers = &member_of(stream)->writers;
    for (erasing->keeper = 0; erasing->keeper < writers->count; erasing->keeper++) {
        ViewWriter *writer = writers->items[erasing->keeper];
        const View *view = &writer->view, *source = view->source;
        if (view_keeps_rows_of(view, stream))
            TRY(kept_advance(writer, erasing->rewrite.error));
        else if (!source || view->stream != stream ||
                 !holds_stream_key(source, shown_count(source)))
            continue;
        TRY(kept_filter(writer, filter_kept, erasing, erasing->rewrite.error));
    }
    return SQLITE_OK;
}

/* A join's results have the key of the rows that they came from, even if those have expired. */
static int describe_erasure(const Erasing *erasing, Rebuild *rebuild) {
    const Stream *stream = erasing->rewrite.stream;
    const View *view = &rebuild->writer->view;
    int64_t line = head_least_time(&stream->head);
    bool joins_expired = view->other == stream && line != INT64_MIN;
    rebuild->clears_error = erasing->found || joins_expired;
    return joins_expired ? traces_add_expired(&rebuild->removed, view, erasing->forget->key, line)
                         : SQLITE_OK;
}

/* A result that was revised or deleted keeps its old contents until its sink has been told. */
static int tell_sinks(Erasing *erasing) {
    Rewrite *rewrite = &erasing->rewrite;
    const ViewWriters *writers = &member_of(rewrite->stream)->writers;
    for (size_t i = 0; i < writers->count; i++) {
        ViewWriter *writer = writers->items[i];
        const View *view = &writer->view;
        if (view_has_sink(view) &&
            (erasing->owes_deletes || view->other || view->source || view_question(view)->rekeyed))
            TRY(view_writer_with_partner(writer, rewrite->stream, commit_send, rewrite->error));
    }
    return SQLITE_OK;
}

/* Even if nothing was found: the key's rows may have expired, and left stray copies behind. */
static int scrub_files(Erasing *erasing) {
    Rewrite *rewrite = &erasing->rewrite;
    bool secure;
    TRY(shadow_deletes_securely(&rewrite->stream->log.shadow, &secure, rewrite->error));
    TRY(secure ? tell_sinks(erasing) : SQLITE_OK);
    return rewrite_scrub(rewrite);
}

/* It may quote one of the key's results. A layer counts nothing else. */
static int clear_last_error(const Shadow *layer, char **error) {
    return tally_save(&(Tally){0}, layer, error);
}

static int erase_key(Stream *stream, void *argument, char **error) {
    Erasing *erasing = argument;
    Rewrite *rewrite = &erasing->rewrite;
    TRY(rewrite_start(rewrite));
    const ViewWriters *writers = &member_of(stream)->writers;
    for (size_t i = 0; i < writers->count; i++)
        erasing->needs_ids |= needs_ids(&writers->items[i]->view, stream);
    TRY(erase_kept_rows(erasing));
    TRY(each_tombstone(stream, forget_tombstone, erasing, error));
    TRY(rewrite_log(rewrite, filter_row, erasing));
    TRY(clocks_forget(&stream->buffer, erasing->forget->key, error));
    TRY(blocks_filter(&stream->log.dropped, 1, HEAD_ID, filter_dropped, erasing, error));
    TRY(erase_own_results(erasing));
    for (size_t i = 0; i < rewrite->views.count; i++)
        TRY(describe_erasure(erasing, &rewrite->views.items[i]));
    for (size_t i = 0; i < writers->count && erasing->found; i++)
        if (writers->items[i]->view.source)
            TRY(clear_last_error(&writers->items[i]->view.shadow, error));
    TRY(rewrite_views(rewrite, CAUSE_FORGET));
    return scrub_files(erasing);
}

int stream_forget(Stream *stream, void *forget, char **error) {
    Erasing erasing = {.rewrite = {.stream = stream, .error = error}, .forget = forget};
    TRY(source_refuse_forget(stream, erasing.forget->key, error));
    int rc = view_writers_with(stream, erase_key, &erasing, error);
    rewrite_free(&erasing.rewrite);
    array_free(&erasing.ids);
    rows_free(&erasing.rekeyed);
    return rc;
}
