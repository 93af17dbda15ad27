/*
** Opens a stored view: reads its definition against those of its streams, and for a layer opens the
** view that it stands on, and so on down.
**
** A view that has been built on has a random identity, by which its layers find it whatever it is
** called. A layer also stores the definitions below it, so that it can be read when they are gone.
*/
#include "view/internal.h"

/* ---- What keeps a layer's result open -------------------------------------------------------- */

/* What is known of the results, at some level below, that could have a part in a layer's. */
typedef struct {
    const Moment *now;
    Wide first, last; /* their times */
    const Key *key;   /* or NULL for any */
    bool open;        /* one of them has not closed */
} Below;

/* Of one key's sessions, the last is the last to close. */
static int look_at_sessions(View *view, ResultCursor *cursor, Below *below, char **error) {
    const Question *question = view_question(view);
    Bounds starts = {saturate(below->first), saturate(below->last)};
    results_seek(cursor, (ResultSearch){{1, INT64_MAX}, starts, .by_time = true});
    do {
        Result session;
        TRY(below->key ? results_find_window(cursor, *below->key, starts, true, &session, error)
                       : results_next(cursor, &session, error));
        if (session.at.id == 0)
            return SQLITE_OK;
        if (session.flags & RESULT_GONE)
            continue;
        Schedule schedule = schedule_at(question, view_life(view, &session), below->now);
        below->open = below->now->own.clock < schedule.frozen;
        below->last = wide_max(below->last, window_end(view, &session));
    } while (!below->key && !below->open);
    return SQLITE_OK;
}

static int look_at_level(View *view, Below *below, char **error) {
    const Question *question = view_question(view);
    if (question->shape == SHAPE_JOIN)
        below->open = below->now->other_clock < closed_at(&question->life, saturate(below->last)) &&
                      below->last >= below->now->line;
    if (question->shape != SHAPE_SESSIONS)
        return SQLITE_OK;
    ResultCursor cursor = result_cursor(view);
    int rc = look_at_sessions(view, &cursor, below, error);
    results_close(&cursor);
    return rc;
}

static int holds_result_open(const Present *present, Life life, Slice record, const Moment *now,
                             bool *out, char **error) {
    const Question *above = present->question;
    Key key = record_key(above->anchors, record);
    Below below = {now, life.at.time, life.last, &key, false};
    for (View *view = present->source; view && !below.open; view = view->source) {
        below.first -= above->life.before;
        below.key = above->rekeyed ? NULL : below.key;
        TRY(look_at_level(view, &below, error));
        above = view_question(view);
        below.last = question_last_member(above, below.last);
    }
    *out = below.open;
    return SQLITE_OK;
}

/* ---- A layer's source ------------------------------------------------------------------------ */

static int add_terminated(Bytes *out, Slice text) {
    TRY(bytes_append(out, text));
    return bytes_append(out, (Slice){(const uint8_t *)"", 1});
}

static Slice take_terminated(Reader *reader) {
    const uint8_t *start = reader->at;
    while (read_byte(reader))
        continue;
    return (Slice){start, reader->bad ? 0 : (size_t)(reader->at - start) - 1};
}

static int copy_streams(Origin *to, const Origin *from) {
    to->stream.id = from->stream.id;
    to->other.id = from->other.id;
    TRY(bytes_assign(&to->stream.definition, bytes_slice(&from->stream.definition)));
    return bytes_assign(&to->other.definition, bytes_slice(&from->other.definition));
}

static int load_source(View *view, const CatalogEntry *entry, SharedDefs *defs, char **error) {
    if (defs->depth == MAX_LEVELS) /* which only views that stand on each other in a circle reach */
        return shadow_damaged(&view->shadow, "its source is missing or damaged", error);
    if (!(view->source = allocate_zeroed(sizeof(View))))
        return SQLITE_NOMEM;
    defs->depth++;
    int rc = view_load(view->source, view->shadow.db, entry, defs, error);
    defs->depth--;
    return rc;
}

int view_stand_on(View *view, const CatalogEntry *entry, SharedDefs *defs, char **error) {
    TRY(load_source(view, entry, defs, error));
    if (view_level(view) > MAX_LEVELS)
        return fail(error, SQLITE_ERROR, "too many levels of views: the limit is %d", MAX_LEVELS);
    view->origin.stream.least_time = view->origin.other.least_time = INT64_MIN;
    return view_note_source(view);
}

int view_note_source(View *view) {
    Origin *origin = &view->origin;
    origin->below.count = 0;
    for (const View *level = view->source; level; level = level->source) {
        TRY(add_terminated(&origin->below, string_bytes(level->arguments)));
        TRY(add_terminated(&origin->below, bytes_slice(&level->origin.builtins)));
        if (!level->source)
            TRY(copy_streams(origin, &level->origin));
    }
    return SQLITE_OK;
}

/* It has only a definition, and the name of the orphan that stood on it. */
static int recall_source(View *view, SharedDefs *defs, char **error) {
    Reader below = reader_of(bytes_slice(&view->origin.below));
    Slice arguments = take_terminated(&below), builtins = take_terminated(&below);
    if (below.bad)
        return shadow_damaged(&view->shadow, "its configuration is damaged", error);
    View *source = view->source = allocate_zeroed(sizeof(View));
    if (!source)
        return SQLITE_NOMEM;
    CatalogEntry entry = {TABLE_VIEW, view->shadow.schema, view->shadow.name,
                          .arguments = (const char *)arguments.data};
    TRY(view_init(source, view->shadow.db, &entry, error));
    source->def.definition.stored = true;
    source->origin.format = source->origin.made_in = FORMAT_VERSION;
    source->origin.stream.least_time = source->origin.other.least_time = INT64_MIN;
    TRY(copy_streams(&source->origin, &view->origin));
    TRY(bytes_assign(&source->origin.builtins, builtins));
    TRY(bytes_assign(&source->origin.below, read_rest(&below)));
    return view_resolve(source, defs, error);
}

/* Sets *out to the entry, if that is the view's source. */
static int try_source(const View *view, const CatalogEntry *entry, CatalogEntry *out,
                      char **error) {
    if (out->kind != TABLE_NONE || !entry || entry->kind != TABLE_VIEW ||
        sqlite3_stricmp(entry->schema, view->shadow.schema) != 0)
        return SQLITE_OK;
    Shadow shadow = catalog_shadow(view->shadow.db, entry);
    uint64_t identity = 0;
    TRY(ignore_damage(view_load_identity(&shadow, &identity, error), error));
    if (identity == view->origin.source)
        *out = *entry;
    return SQLITE_OK;
}

/* It usually still has the name that the definition gives. */
static int find_source(const View *view, const SharedDefs *defs, Arena *arena, CatalogEntry *out,
                       char **error) {
    const Shadow *shadow = &view->shadow;
    CatalogEntries views = {0};
    CatalogEntry named;
    *out = (CatalogEntry){.kind = TABLE_NONE};
    TRY(try_source(view, defs->dropping, out, error));
    TRY(catalog_find(shadow->db, shadow->schema, view->def.stream.name, arena, &named, error));
    TRY(try_source(view, &named, out, error));
    if (out->kind != TABLE_NONE)
        return SQLITE_OK;
    int rc = catalog_list(shadow->db, shadow->schema, TABLE_VIEW, arena, &views, error);
    for (size_t i = 0; i < views.count && rc == SQLITE_OK; i++)
        rc = try_source(view, &views.items[i], out, error);
    array_free(&views);
    return rc == SQLITE_OK && out->kind == TABLE_NONE
               ? shadow_damaged(shadow, "its source is missing or damaged", error)
               : rc;
}

static int open_source_view(View *view, SharedDefs *defs, char **error) {
    bool orphaned;
    TRY(view_is_orphaned(&view->shadow, &orphaned, error));
    if (orphaned || defs->recalling)
        return recall_source(view, defs, error);
    Arena arena = {0};
    CatalogEntry entry;
    int rc = find_source(view, defs, &arena, &entry, error);
    if (rc == SQLITE_OK)
        rc = load_source(view, &entry, defs, error);
    arena_free(&arena);
    return rc;
}

/* ---- A view that has been altered ------------------------------------------------------------ */

/* What its new definition does not say. The outputs that were added are the last ones. */
#define ALTERED_RECORD "altered"

int view_save_definition(const View *view, char **error) {
    const Outputs *outputs = &view->def.outputs;
    uint8_t record[(4 + MAX_OUTPUTS) * MAX_VARINT];
    uint8_t *end = put_signed(record, saturate(view->def.definition.least_after));
    end = put_signed(put_signed(end, view->former.before), view->former.clock);
    end = put_signed(end, view->former.keep);
    for (int i = outputs->count; i-- > 0 && outputs->items[i].added;)
        end = put_signed(end, outputs->items[i].floor);
    TRY(config_put(&view->shadow, ALTERED_RECORD, (Slice){record, (size_t)(end - record)}, error));
    TRY(catalog_store_definition(&view->shadow, view->arguments, error));
    return origin_save(&view->origin, &view->shadow, error);
}

static int load_alterations(View *view, char **error) {
    Outputs *outputs = &view->def.outputs;
    Bytes record = {0};
    int rc = config_get(&view->shadow, ALTERED_RECORD, &record, error);
    Reader reader = reader_of(bytes_slice(&record));
    int64_t after = read_signed(&reader);
    view->def.definition.least_after = after == INT64_MAX ? UNBOUNDED : after;
    view->former.before = read_signed(&reader);
    view->former.clock = read_signed(&reader);
    view->former.keep = read_signed(&reader);
    for (int i = outputs->count; i-- > 0 && !reader_done(&reader);) {
        outputs->items[i].added = true;
        outputs->items[i].floor = read_signed(&reader);
    }
    array_free(&record);
    return rc;
}

static int init_stored(View *view, sqlite3 *db, CatalogEntry entry, char **error) {
    Arena arena = {0};
    int rc = catalog_load_definition(db, &entry, &arena, error);
    if (rc == SQLITE_OK)
        rc = view_init(view, db, &entry, error);
    arena_free(&arena);
    return rc == SQLITE_OK && entry.redefined ? load_alterations(view, error) : rc;
}

/* ---- Any view -------------------------------------------------------------------------------- */

int view_init(View *view, sqlite3 *db, const CatalogEntry *entry, char **error) {
    *view = (View){.holds_open = holds_result_open, .former.before = INT64_MIN};
    view->text_hash = hash_string(entry->arguments, 0);
    TRY(shadow_init(&view->shadow, db, entry->schema, entry->name));
    TRY(view_def_parse(text_of(entry->arguments), &view->def, error));
    view->arguments = arena_text(&view->def.arena, entry->arguments, strlen(entry->arguments));
    return view->arguments ? SQLITE_OK : SQLITE_NOMEM;
}

static int share_parent_def(const View *view, SharedDefs *defs, const Parent *parent,
                            const StreamDef **out, char **error) {
    Text text = {(const char *)parent->definition.items, parent->definition.count};
    return catalog_share_definition(defs, &view->shadow, parent->id, text, out, error);
}

int view_resolve(View *view, SharedDefs *defs, char **error) {
    const Origin *origin = &view->origin;
    TRY(share_parent_def(view, defs, &origin->stream, &view->stream_def, error));
    if (origin->other.definition.count)
        TRY(share_parent_def(view, defs, &origin->other, &view->other_def, error));
    /* A new view is refused for a damaged zone later, when its stream is entered. */
    int rc = config_load_view_zone(&view->shadow, origin->stream.id, view->stream_def->zone, error);
    if (rc != SQLITE_CORRUPT_VTAB || view->def.definition.stored)
        TRY(rc);
    error_clear(error);
    const char *names = origin->builtins.count ? (const char *)origin->builtins.items : "";
    Meanings meanings = {arena_text(&view->def.arena, names, origin->builtins.count)};
    if (!meanings.builtins)
        return SQLITE_NOMEM;
    view->def.definition.hours_elapse = origin->made_in < 3;
    const StreamDef *rows = view->stream_def;
    if (origin->below.count && !view->source)
        TRY(open_source_view(view, defs, error));
    if (view->source)
        TRY(results_define(view_question(view->source), &view->def.arena, &rows, error));
    TRY(view_def_resolve(&view->def, rows, view->other_def, &meanings, error));
    view->results =
        origin_results(origin, &view->shadow, question_has_windows(view_question(view)));
    view_set_streams(view, view->stream, view->other);
    return SQLITE_OK;
}

int view_load(View *view, sqlite3 *db, const CatalogEntry *entry, SharedDefs *defs, char **error) {
    /* The format comes first, as a newer one may have options that this release cannot parse. */
    Shadow shadow = catalog_shadow(db, entry);
    Origin origin = {0};
    *view = (View){0};
    int rc = origin_load(&origin, &shadow, error);
    if (rc == SQLITE_OK)
        rc = init_stored(view, db, *entry, error);
    view->origin = origin;
    view->def.definition.stored = true;
    return rc == SQLITE_OK ? view_resolve(view, defs, error) : rc;
}

void view_free(View *view) {
    blocks_close(&view->results);
    origin_free(&view->origin);
    view_def_free(&view->def);
    stream_def_release(view->stream_def);
    stream_def_release(view->other_def);
    shadow_free(&view->shadow);
    if (view->source)
        view_free(view->source);
    sqlite3_free(view->source);
    *view = (View){0};
}
