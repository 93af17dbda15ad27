/*
** range_alter on a view: adds and drops outputs, and changes keep_results and the sink.
**
** The new definition is stored beside the view's results, and replaces the one in sqlite_schema.
** The work has two halves. With the views open as they were, the new definition is written, checked
** and stored. They are then opened afresh, and edit.c brings the stored results into line.
*/
#include "history/internal.h"
#include "query/query.h"
#include "schema/schema.h"
#include "source/source.h"

typedef struct {
    View *view; /* as it was, and for reading only */
    View next;  /* as it is to be, without results */
    Changes changes;
    Reshape reshape;
    bool had_neighbours;
    int64_t references; /* see count_references() */
} ViewChange;

static bool changes_outputs(const ViewChange *change) {
    return change->changes.options.item_count > 0;
}

static bool changes_option(const ViewChange *change, Option option) {
    return option_given(&change->changes.options, option);
}

/* ---- What uses an output --------------------------------------------------------------------- */

static int refuse_used(const char *output, const char *kind, const char *user, char **error) {
    return fail(error, SQLITE_ERROR, "%s cannot be dropped, as %s%s uses it", output, kind, user);
}

static bool names_output(const OutputPlan *plan, int output) {
    for (size_t i = 0; plan->alone && i < plan->alone->feed.columns.count; i++) {
        FeedColumn column = plan->alone->feed.columns.items[i];
        if (column.from == FROM_OUTPUT && column.index == output)
            return true;
    }
    return false;
}

static int check_unused_within(const ViewChange *change, const ViewWriter *writer, int output,
                               char **error) {
    const Outputs *outputs = &writer->view.def.outputs;
    const Plan *plan = &writer->program.plan;
    const char *name = outputs->items[output].name;
    if (sink_takes(&writer->sink, view_anchor_columns(&writer->view) + output))
        return refuse_used(name, "the sink ", writer->view.def.sink.name, error);
    if (writer->compiled ? names_output(&plan->having, output)
                         : outputs_read(&(Outputs){&(Output){.expression = outputs->having},
                                                   .expression_count = 1},
                                        text_of(name)))
        return refuse_used(name, "", "HAVING", error);
    for (int i = output + 1; writer->compiled && i < outputs->count; i++)
        if (!changes_drop(&change->changes, outputs->items[i].name) &&
            names_output(&plan->outputs[i], output))
            return refuse_used(name, "the output ", outputs->items[i].name, error);
    return SQLITE_OK;
}

/* A sink that is being replaced, or is missing, has no say. */
static int look_at_sink(const ViewChange *change, ViewWriter *writer, char **error) {
    if (!view_has_sink(&writer->view) || changes_option(change, OPTION_SINK)) {
        writer->sink.plan.columns.count = 0;
        return SQLITE_OK;
    }
    int rc = sink_open(&writer->sink, &writer->view, error);
    sink_pause(&writer->sink);
    return ignore_refusal(rc, error);
}

/* The last goes first, so that the others keep their places among the rows that layers keep. */
static int release_dropped(const ViewChange *change, ViewWriter *writer, char **error) {
    const Outputs *outputs = &writer->view.def.outputs;
    const ViewWriters *writers = writers_of(writer->view.stream);
    TRY(look_at_sink(change, writer, error));
    for (int output = outputs->count; output-- > 0;) {
        const char *name = outputs->items[output].name;
        if (!changes_drop(&change->changes, name))
            continue;
        TRY(check_unused_within(change, writer, output, error));
        for (size_t i = 0; i < writers->count; i++) {
            ViewWriter *layer = writers->items[i];
            if (layer->layer.below == writer)
                TRY(drop_column_of_view(layer, view_question(&layer->view)->rows, text_of(name),
                                        error));
        }
    }
    return SQLITE_OK;
}

/*
** A name may mean a column or an output, so a new one of either could change what an expression
** means. This counts the names that mean outputs, in the layers on the view, and in its HAVING and
** those of its outputs that `among` lists. It gives -1 if some view does not compile.
*/
static int count_references(ViewWriter *writer, const int *among, int count, int64_t *out,
                            char **error) {
    const ViewWriters *writers = writers_of(writer->view.stream);
    *out = 0;
    for (size_t i = 0; i < writers->count && *out >= 0; i++) {
        ViewWriter *user = writers->items[i];
        const Plan *plan = &user->program.plan;
        int total = user->view.def.outputs.count;
        if (user != writer && user->layer.below != writer)
            continue;
        TRY(compile_if_possible(user, error));
        *out = user->compiled ? *out : -1;
        for (int output = 0; user->compiled && output < total; output++) {
            *out += names_output(&plan->having, output);
            for (int j = 0; j < (user == writer ? count : total); j++)
                *out +=
                    names_output(&plan->outputs[user == writer && among ? among[j] : j], output);
        }
    }
    return SQLITE_OK;
}

/* ---- The new definition ---------------------------------------------------------------------- */

static int check_dropped_exist(const Changes *changes, const Outputs *outputs, char **error) {
    for (int i = 0; i < changes->dropped_count; i++) {
        bool found = false;
        for (int j = 0; j < outputs->count; j++)
            found |= text_is(changes->dropped[i], outputs->items[j].name);
        if (!found)
            return fail(error, SQLITE_ERROR, "no such output: %.*s",
                        TEXT_ARGS(changes->dropped[i]));
    }
    return SQLITE_OK;
}

static void set_options(const Definition *changes, Definition *definition) {
    Tokens sink = changes->options[OPTION_SINK];
    for (Option option = 0; option < OPTION_COUNT; option++)
        if (option_given(changes, option))
            definition->options[option] = changes->options[option];
    if (sink.count == 1 && token_is(sink, 0, "NONE"))
        definition->options[OPTION_SINK] = definition->options[OPTION_SINK_ORDER] = (Tokens){0};
}

/* The first item names the view's stream. */
static int write_definition(ViewChange *change, const View *view, const char **out, char **error) {
    Changes *changes = &change->changes;
    const Definition *old = &view->def.definition;
    Definition next = *old;
    TRY(check_dropped_exist(changes, &view->def.outputs, error));
    next.items =
        arena_items(&changes->arena, (size_t)old->item_count + (size_t)changes->added_count,
                    sizeof *next.items);
    if (!next.items)
        return SQLITE_NOMEM;
    next.items[0] = old->items[0];
    for (int i = 0; i < view->def.outputs.count; i++)
        if (!changes_drop(changes, view->def.outputs.items[i].name)) {
            change->reshape.from[change->reshape.remaining++] = i;
            next.items[change->reshape.remaining] = old->items[1 + i];
        }
    next.item_count = 1 + change->reshape.remaining;
    for (int i = 0; i < changes->added_count; i++) {
        Definition alone;
        Text text = tokens_text(changes->added[i]);
        int rc = definition_parse(text, IN_VIEW, &changes->arena, &alone, error);
        if (rc == SQLITE_ERROR || (rc == SQLITE_OK && alone.item_count == 0))
            return fail(error, SQLITE_ERROR, "add %.*s: an output reads like expression AS name",
                        TEXT_ARGS(text));
        TRY(rc);
        next.items[next.item_count++] = changes->added[i];
    }
    set_options(&changes->options, &next);
    sqlite3_str *text = sqlite3_str_new(NULL);
    definition_write(&next, text);
    return arena_finish_text(&changes->arena, text, out);
}

/* A new output may use a column that a stream has gained since the view was made. */
static int extend_origin(Changes *changes, const View *view, Origin *origin, char **error) {
    Outputs added;
    Meanings meanings;
    if (!view->source)
        TRY(describe_parent(view->stream, &origin->stream));
    if (!view->source && view->other)
        TRY(describe_parent(view->other, &origin->other));
    TRY(outputs_parse(changes->added, changes->added_count, &changes->options, &changes->arena,
                      &added, error));
    TRY(meanings_find(view->stream->host, &added, &changes->arena, &meanings, error));
    return bytes_append(&origin->builtins, string_bytes(meanings.builtins));
}

/* Opens `next` as the view would be if it had this definition. */
static int open_as(ViewChange *change, const View *view, const char *text, bool stored,
                   char **error) {
    View *out = &change->next;
    view_free(out);
    CatalogEntry entry = {TABLE_VIEW, view->shadow.schema, view->shadow.name, .arguments = text};
    TRY(view_init(out, view->shadow.db, &entry, error));
    TRY(origin_load(&out->origin, &view->shadow, error));
    if (change->changes.added_count)
        TRY(extend_origin(&change->changes, view, &out->origin, error));
    out->def.definition.stored = stored;
    out->def.definition.least_after = view->def.definition.least_after;
    out->former = view->former;
    out->stream = view->stream;
    out->other = view->other;
    return view_resolve(out, &database_of(view->stream)->connection->definitions, error);
}

/* The stricter rules for a new definition apply, unless the old one breaks them already. */
static int open_next(ViewChange *change, const View *view, const char *text, char **error) {
    int rc = open_as(change, view, view->arguments, false, error);
    TRY(ignore_refusal(rc, error));
    return open_as(change, view, text, rc == SQLITE_ERROR, error);
}

/* ---- What must stay as it was ---------------------------------------------------------------- */

static bool acts_on_closing(const View *view) {
    const LifeDef *life = &view_question(view)->life;
    return life->emit == EMIT_FINAL || life_removes(life) || view_has_removed(view);
}

/* True if the time at which its results close may have decided more than their status. */
static bool closing_matters(const ViewWriter *writer) {
    const View *view = &writer->view;
    const ViewWriters *writers = writers_of(writer->view.stream);
    const Stream *members = view_members(view);
    Wide cutoff = view_question(view)->life.cutoff;
    bool freezes = !view->source && (cutoff < members->def->grace || members->head.corrections);
    bool matters = acts_on_closing(view) || freezes;
    for (size_t i = 0; i < writers->count; i++)
        if (view_stands_on(&writers->items[i]->view, view->shadow.name))
            matters |= acts_on_closing(&writers->items[i]->view);
    return matters && !is_unbounded(cutoff) && view->stream->head.accepted > 0;
}

/* A result closes by the range that looks furthest ahead, which may come or go with an output. */
static int keep_closing_time(const ViewWriter *writer, View *next, char **error) {
    const TimeScale *scale = &next->stream_def->scale;
    Wide old = view_question(&writer->view)->life.after, after = view_question(next)->life.after;
    if (after == old || !closing_matters(writer))
        return SQLITE_OK;
    if (after > old)
        return fail(error, SQLITE_ERROR,
                    "a new output can have at most after = %s, since final results would have to "
                    "open again; make a new view for it",
                    time_scale_describe(scale, old).text);
    next->def.definition.least_after = old;
    return SQLITE_OK;
}

static void set_floors(const ViewChange *change, const View *view, Outputs *outputs) {
    int64_t floor =
        view->source ? saturate(wide_max(view_removal_line(view->source, view->stream->head.clock),
                                         view->origin.stream.least_time))
                     : head_least_time(&view_members(view)->head);
    for (int i = 0; i < outputs->count; i++) {
        const Output *old = i < change->reshape.remaining
                                ? &view->def.outputs.items[change->reshape.from[i]]
                                : &(Output){.added = true, .floor = floor};
        outputs->items[i].added = old->added;
        outputs->items[i].floor = old->floor;
    }
}

/* Results that were removed stay so, though a longer keep_results would have had them. */
static void note_former_keep(const View *view, View *next) {
    const Head *head = &view->stream->head;
    FormerKeep *former = &next->former;
    Wide keep = view_question(view)->life.keep;
    if (view_question(next)->life.keep <= keep || head->accepted == 0)
        return;
    keep = wide_max(keep, -1);
    bool is_first = former->before == INT64_MIN;
    former->keep = saturate(is_first ? keep : wide_min(keep, former->keep));
    former->clock = saturate(is_first ? head->clock : wide_max(head->clock, former->clock));
    former->before = saturate(wide_max(former->before, head->clock - keep));
}

/* ---- The first half -------------------------------------------------------------------------- */

static int redefine(ViewWriter *writer, void *argument, char **error) {
    ViewChange *change = argument;
    const View *view = &writer->view;
    const char *text;
    View *next = &change->next;
    TRY(write_definition(change, view, &text, error));
    change->had_neighbours = view_question(view)->neighbours > 0;
    change->reshape.had_sink = view_has_sink(view);
    if (changes_outputs(change))
        TRY(count_references(writer, change->reshape.from, change->reshape.remaining,
                             &change->references, error));
    if (change->changes.dropped_count)
        TRY(release_dropped(change, writer, error));
    TRY(open_next(change, view, text, error));
    TRY(keep_closing_time(writer, next, error));
    set_floors(change, view, &next->def.outputs);
    note_former_keep(view, next);
    return view_save_definition(next, error);
}

/* ---- The second half ------------------------------------------------------------------------- */

static int check_needs(const View *view, char **error) {
    if (view->source)
        return keep_check(view, view_question(view->source)->life.keep, error);
    TRY(retention_check(view->stream, view, view->stream->settings.retention, error));
    return view->other ? retention_check(view->other, view, view->other->settings.retention, error)
                       : SQLITE_OK;
}

static int update_layers_above(const ViewWriter *writer, char **error) {
    const ViewWriters *writers = writers_of(writer->view.stream);
    for (size_t i = 0; i < writers->count; i++) {
        View *layer = &writers->items[i]->view;
        if (!view_stands_on(layer, writer->view.shadow.name))
            continue;
        TRY(check_needs(layer, error));
        TRY(view_note_source(layer));
        TRY(origin_save(&layer->origin, &layer->shadow, error));
    }
    return SQLITE_OK;
}

static int check_new_outputs(const ViewChange *change, ViewWriter *writer, char **error) {
    int64_t references;
    TRY(change->changes.added_count
            ? view_check_outputs(writer, error)
            : view_writer_compile(writer, writer->view.stream->host, error));
    TRY(count_references(writer, NULL, change->reshape.remaining, &references, error));
    if (references == change->references || references < 0 || change->references < 0)
        return SQLITE_OK;
    return fail(error, SQLITE_ERROR,
                "that would change what a name means, in it or in a view on it, as an output and a "
                "column would share that name");
}

static int update_kept_rows(const ViewChange *change, ViewWriter *writer, char **error) {
    const Outputs *outputs = &writer->view.def.outputs;
    if (!view_keeps_rows(&writer->view))
        return kept_erase(&writer->view.shadow, error);
    bool starts = !change->had_neighbours && view_question(&writer->view)->neighbours > 0;
    return starts && output_has_floor(&outputs->items[outputs->count - 1])
               ? kept_lacks_neighbours(writer, error)
               : SQLITE_OK;
}

/*
** A table's own constraints cannot be added to, so a mark that the view has had no use for gets an
** index. That is not renamed with the view, so its name must suit any later view of the same name.
*/
static int index_mark(const View *view, bool is_needed, const char *mark, char **error) {
    const Shadow *shadow = &view->shadow;
    int64_t exists = true;
    unsigned tag;
    if (is_needed)
        TRY(sql_integer(shadow->db, &exists, error,
                        "SELECT count(*) FROM \"%w\".sqlite_master WHERE tbl_name = '%q_%s' "
                        "COLLATE NOCASE AND instr(sql, '(%s, id)')",
                        shadow->schema, shadow->name, view->results.suffix, mark));
    sqlite3_randomness(sizeof tag, &tag);
    return exists
               ? SQLITE_OK
               : sql_exec(shadow->db, error,
                          "CREATE INDEX \"%w\".\"%w_%s_%08x\" ON \"%w_%s\"(%s, id)", shadow->schema,
                          shadow->name, mark, tag, shadow->name, view->results.suffix, mark);
}

static int adapt(ViewWriter *writer, void *argument, char **error) {
    ViewChange *change = argument;
    const View *view = &writer->view;
    Reshape *reshape = &change->reshape;
    TRY(check_needs(view, error));
    TRY(update_layers_above(writer, error));
    if (changes_outputs(change)) {
        TRY(check_new_outputs(change, writer, error));
        TRY(update_kept_rows(change, writer, error));
    }
    writer->view.def.question.stored = false;
    if (changes_option(change, OPTION_SINK) && view_has_sink(view))
        TRY(view_adopt_sink(writer, error));
    reshape->drops = change->changes.dropped_count > 0;
    TRY(results_reshape(writer, reshape, error));
    TRY(index_mark(view, view_sweeps(view), "due", error));
    TRY(index_mark(view, view_defers(view), "ripe", error));
    return index_mark(view, view->other && view_has_marks(view), "closing", error);
}

/* ---- The command ----------------------------------------------------------------------------- */

/* The views are closed whatever happens, as a rollback may bring back the old definition. */
static int run_half(ViewChange *change, WriterWork half, char **error) {
    const View *view = change->view;
    const char *name = view->shadow.name;
    int rc = view_edit(view, half, change, error);
    database_close_views(database_of(view->stream));
    bool is_named =
        *error && strncmp(*error, name, strlen(name)) == 0 && (*error)[strlen(name)] == ':';
    return rc == SQLITE_ERROR && !is_named ? error_prefix(error, rc, name) : rc;
}

static int change_view(Stream *stream, void *argument, char **error) {
    ViewChange *change = argument;
    TRY(refuse_if_read(stream, change->view->shadow.name, false, error));
    TRY(source_look_over(change->view, error));
    database_close_views(database_of(stream));
    TRY(run_half(change, redefine, error));
    TRY(run_half(change, adapt, error));
    int rc = changes_outputs(change) ? source_guard_columns(change->view, error) : SQLITE_OK;
    database_close_views(database_of(stream));
    return rc == SQLITE_OK ? shadow_force_reconnect(&stream->log.shadow, error) : rc;
}

int alter_view(View *view, Text changes, char **error) {
    ViewChange change = {.view = view};
    int rc = changes_parse(changes, IN_ALTER_VIEW, &change.changes, error);
    if (rc == SQLITE_OK)
        rc = view_command(view, (Command){change_view, &change}, error);
    view_free(&change.next);
    arena_free(&change.changes.arena);
    return rc;
}
