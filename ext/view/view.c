#include "view/view.h"

#include "base/hash.h"
#include "engine/windows.h"

int view_init(View *view, sqlite3 *db, const CatalogEntry *entry, char **error) {
    *view = (View){.results = block_table(&view->shadow, "results", BLOCKS_MARKED)};
    view->text_hash =
        hash_bytes((Slice){(const uint8_t *)entry->arguments, strlen(entry->arguments)}, 0);
    TRY(shadow_init(&view->shadow, db, entry->schema, entry->name));
    return view_def_parse(text_of(entry->arguments), &view->def, error);
}

static int share(SharedDefs *defs, const Parent *parent, const StreamDef **out, char **error) {
    Text text = {(const char *)parent->definition.items, parent->definition.count};
    return stream_def_share(defs, text, out, error);
}

int view_resolve(View *view, SharedDefs *defs, char **error) {
    const Origin *origin = &view->origin;
    view->results.columns = origin->format > 1 ? BLOCKS_MARKED : BLOCKS_DUE;
    TRY(share(defs, &origin->stream, &view->stream_def, error));
    if (origin->other.definition.count)
        TRY(share(defs, &origin->other, &view->other_def, error));
    Meanings meanings = {.all_own = origin->format == 1, .own = origin->own_names};
    return view_def_resolve(&view->def, view->stream_def, view->other_def, &meanings, error);
}

int view_load(View *view, sqlite3 *db, const CatalogEntry *entry, SharedDefs *defs, char **error) {
    /* The format comes first, as a newer one may have options that this release cannot parse. */
    Shadow shadow = catalog_shadow(db, entry);
    Origin origin = {0};
    *view = (View){0};
    int rc = origin_load(&origin, &shadow, error);
    if (rc == SQLITE_OK)
        rc = view_init(view, db, entry, error);
    view->origin = origin;
    return rc == SQLITE_OK ? view_resolve(view, defs, error) : rc;
}

void view_free(View *view) {
    blocks_close(&view->results);
    origin_free(&view->origin);
    view_def_free(&view->def);
    stream_def_release(view->stream_def);
    stream_def_release(view->other_def);
    shadow_free(&view->shadow);
    *view = (View){0};
}

int view_result(const View *view, const Entry *entry, Result *out, char **error) {
    const Question *question = view_question(view);
    int64_t end;
    if (result_decode(entry, out) &&
        (!question_has_windows(question) ||
         (out->flags & RESULT_WINDOW && window_record_end(question, out->shown, &end))))
        return SQLITE_OK;
    return blocks_damaged(&view->results, entry->at.id, error);
}

Life view_life(const View *view, const Result *result) {
    const Question *question = view_question(view);
    int64_t end;
    if (!question_has_windows(question))
        return row_life(&question->life, result->at);
    window_record_end(question, result->shown, &end);
    return window_life(question, (Position){result->at.time, result->touched}, end);
}

int view_status(const View *view, const Present *present, const Result *result, bool exact,
                Status *out, char **error) {
    Status anchor = result->flags & RESULT_LEFT_OPEN    ? STATUS_OPEN
                    : result->flags & RESULT_LEFT_FINAL ? STATUS_FINAL
                                                        : STATUS_PENDING;
    if (present)
        TRY(present_status(present, view_life(view, result), result->shown, exact, &anchor, error));
    *out = result_status(result->flags, anchor);
    return SQLITE_OK;
}

const char *view_column_name(const View *view, int column) {
    static const char *const HIDDEN[] = {"_time", "_status", "_end"};
    int output = column - view_anchor_columns(view), hidden = output - view->def.outputs.count;
    if (output < 0)
        return view_question(view)->anchors->columns[column].name;
    return hidden < 0 ? view->def.outputs.items[output].name : HIDDEN[hidden];
}

bool view_values(const View *view, const Result *result, Status status, int output_count,
                 Value *values) {
    const Question *question = view_question(view);
    const StreamDef *def = question->anchors;
    Value *outputs = values + view_anchor_columns(view),
          *hidden = outputs + view->def.outputs.count;
    Value time = value_integer(result->at.time);
    if (!record_decode(def, result->shown, result->at.time, values, def->shown_count))
        return false;
    if (question_has_windows(question)) { /* its record ends with these two */
        time = outputs[0];
        hidden[VIEW_END] = outputs[1];
    }
    hidden[VIEW_TIME] = time;
    hidden[VIEW_STATUS] = value_string(VALUE_TEXT, text_of(status_name(status)));
    return values_decode(result->outputs, outputs, (size_t)output_count, view_packing(view));
}
