/*
** Loads a table's rows: reads them in order, numbers them from 1, and converts and judges each as
** a new stream of its shape would.
**
** Where it can, the shape's statement hands each row to table_take() from its WHERE clause, which
** costs far less than returning it. Otherwise the statement is stepped. A row of nothing but blanks
** is passed over, and any other bad row fails the query.
*/
#include "query/query.h"

static const char READER_POINTER_TYPE[] = "rangeover-reader";

/* The times so far, while every one of them ends like 09:00-10:00. */
typedef struct {
    bool possible;
    int64_t count;
    HourSpan first;
    bool starts_differ;
    int least_end, greatest_end, longest;
    Quoted example;
} HourSpans;

typedef struct {
    const TableShape *shape;
    TableRows *table;
    char **error;
    int rc; /* of the last row that the SQL function took */

    int64_t last_time; /* the latest that a row may have */
    bool timed_by_anchor;
    HourSpans spans;
    sqlite3_stmt *position, *whole_row;

    /* The row in hand. */
    int64_t anchor;
    Candidate candidate;
} TableReader;

/* ---- Reading only what some results need ----------------------------------------------------- */

/* True if a key's results follow from its own rows, whatever the other keys do to the clock. */
static bool ignores_clock(const Question *question) {
    const LifeDef *life = &question->life;
    return is_unbounded(question->rows->grace) && is_unbounded(life->cutoff) && life->delay == 0 &&
           life->emit == EMIT_UPDATES && !question->fill && !question->spans_windows;
}

/* A fraction in a row that is left out would make a column REAL, and a position would shift. */
static bool needs_every_row(const TableShape *shape) {
    for (int i = 0; i < shape->def.column_count; i++) {
        const Column *column = &shape->def.columns[i];
        if ((shape->guesses && column->inferred && column->affinity == AFFINITY_INTEGER) ||
            (!shape->rowid && shape->sources[column->position] == SOURCE_ANCHOR))
            return true;
    }
    return false;
}

static const char *searchable_name(const TableShape *shape, int index) {
    const Column *column = &shape->def.columns[index];
    return column->decimal ? NULL : shape->searchable[column->position];
}

/* A bound value has no affinity, so it may not find all that another table's column would equal. */
static bool can_search_key(const TableShape *shape, const Narrowing *wanted) {
    for (int i = 0; wanted->key && i < shape->def.key_count; i++) {
        Affinity affinity = shape->def.columns[i].affinity;
        bool is_text = sqlite3_value_type(wanted->key[i]) == SQLITE_TEXT;
        if (!searchable_name(shape, i) || !(wanted->is_constant || affinity >= AFFINITY_NUMERIC ||
                                            (affinity == AFFINITY_TEXT && is_text)))
            return false;
    }
    return wanted->key && shape->def.key_count > 0;
}

/*
** Only integers are in the order of their times in an index. A session has no bounded reach, and a
** held value may be of any age.
*/
static Bounds times_to_search(const TableShape *shape, const Question *question, Bounds wanted) {
    const StreamDef *def = &shape->def;
    bool can_search = def->scale.kind == SCALE_INTEGER && searchable_name(shape, def->time) &&
                      question->shape != SHAPE_SESSIONS &&
                      (shape->rowid || question->shape != SHAPE_ROWS);
    for (int i = 0; question->shape != SHAPE_GRID && i < question->range_count; i++)
        can_search &= !question->ranges[i].counts_rows;
    if (!can_search)
        return (Bounds){INT64_MIN, INT64_MAX};
    return (Bounds){wanted.first == INT64_MIN || question->holds
                        ? INT64_MIN
                        : saturate(wanted.first - question->life.before),
                    saturate(wanted.last + question->life.after)};
}

int table_shape_narrow(TableShape *shape, const Question *question, const Narrowing *wanted,
                       bool *narrowed, char **error) {
    int key_count = can_search_key(shape, wanted) ? shape->def.key_count : 0;
    Bounds times = times_to_search(shape, question, wanted->times);
    bool timed = times.first > INT64_MIN || times.last < INT64_MAX;
    *narrowed = (key_count || timed) && ignores_clock(question) && !needs_every_row(shape);
    if (!*narrowed)
        return SQLITE_OK;
    sqlite3 *db = sqlite3_db_handle(shape->rows);
    sqlite3_str *sql = sqlite3_str_new(db);
    sqlite3_str_appendf(sql, "SELECT %s FROM \"%w\".\"%w\" WHERE 1", shape->cells, shape->schema,
                        shape->name);
    for (int i = 0; i < key_count; i++)
        sqlite3_str_appendf(sql, " AND \"%w\" = ?", searchable_name(shape, i));
    if (timed)
        sqlite3_str_appendf(sql, " AND \"%w\" BETWEEN ? AND ?",
                            searchable_name(shape, shape->def.time));
    if (shape->rowid) /* the + keeps the order from being a reason to scan */
        sqlite3_str_appendf(sql, " ORDER BY +%s", shape->rowid);
    sql_finalize(&shape->rows);
    shape->takes = false;
    TRY(sql_prepare_built(db, &shape->rows, sql, error));
    for (int i = 0; i < key_count; i++)
        TRY(sqlite3_bind_value(shape->rows, i + 1, wanted->key[i]));
    if (timed) {
        sqlite3_bind_int64(shape->rows, key_count + 1, times.first);
        sqlite3_bind_int64(shape->rows, key_count + 2, times.last);
    }
    return SQLITE_OK;
}

/* ---- Judging a row and keeping it ------------------------------------------------------------ */

/* The key's bytes follow it, as the two are read together. */
OUT_OF_LINE static int add_key(TableRows *table, Key key, KeyRows **out) {
    *out = arena_object(&table->arena, sizeof **out + key.bytes.size);
    if (!*out)
        return SQLITE_NOMEM;
    uint8_t *bytes = (uint8_t *)(*out + 1);
    put_slice(bytes, key.bytes);
    (*out)->key = (Slice){bytes, key.bytes.size};
    (*out)->node.hash = key.hash;
    TRY(array_push(&table->keys, *out));
    return map_add(&table->by_key, &(*out)->node);
}

/* A key remembers the last change of clock after which it has had a repeated time. */
OUT_OF_LINE static void infer_table_time(TableRows *table, Candidate *candidate) {
    Key key = {key_hash(candidate->def, candidate->values),
               {candidate->record.items, candidate->key_size}};
    KeyRows *rows = table_rows_find(table, key);
    if (!rows)
        return;
    const Repeat *repeat = &candidate->repeat;
    candidate_infer_time(candidate, rows->last_time, rows->went_back == repeat->change);
    if (candidate->time == repeat->later)
        rows->went_back = repeat->change;
}

OUT_OF_LINE static int apply_where(Program *program, Row row, Slice record, Drop *drop,
                                   char **error) {
    bool admitted;
    row.body = record.data;
    row.size = (uint32_t)record.size;
    TRY(program_admits(program, &row, &admitted, error));
    *drop = admitted ? *drop : DROP_BY_WHERE;
    return SQLITE_OK;
}

/* The candidate is encoded. Its anchor is its rowid, or else its position from 1. */
OUT_OF_LINE FLATTEN static int table_add_row(TableRows *table, Candidate *candidate, int64_t anchor,
                                             char **error) {
    Gate gate = {&table->head, &table->clocks, NULL};
    Verdict verdict;
    if (candidate->repeats)
        infer_table_time(table, candidate);
    TRY(gate_judge(gate, candidate, &verdict, error));
    TRY(rowids_add(&table->rowids, anchor));
    Row row = gate_stamp(gate, candidate, &verdict);
    Drop drop = verdict.drop;
    if (table->program->plan.where)
        TRY(apply_where(table->program, row, bytes_slice(&candidate->record), &drop, error));
    KeyRows *rows =
        verdict.drop == DROP_NONE ? table_rows_find(table, verdict.key) : &table->dropped[drop];
    if (!rows)
        TRY(add_key(table, verdict.key, &rows));
    rows->last_time = row.at.time;
    TRY(key_rows_add(drop == DROP_BY_WHERE ? &table->dropped[drop] : rows, &row,
                     bytes_slice(&candidate->record)));
    gate_count(gate, candidate, &verdict);
    head_end_batch(&table->head);
    return SQLITE_OK;
}

/* ---- Reading --------------------------------------------------------------------------------- */

/* With no max_future here, this is what catches microseconds among milliseconds. */
static int64_t last_time(const TimeScale *scale) {
    if (!scale->unit)
        return INT64_MAX;
    return saturate(((Wide)LAST_WRITTEN_SECOND + 1) * time_scale_second(scale) - 1);
}

static int cell_is_blank(sqlite3_value *source, bool *blank) {
    Value cell;
    TRY(value_from_sqlite(source, &cell));
    *blank = cell.type == VALUE_NULL ||
             (cell.type == VALUE_TEXT && text_trim_cell(value_text(&cell)).size == 0);
    return SQLITE_OK;
}

static int cells_are_blank(sqlite3_stmt *row, bool *blank) {
    for (int i = 0; *blank && i < sqlite3_data_count(row); i++)
        TRY(cell_is_blank(sqlite3_column_value(row, i), blank));
    return SQLITE_OK;
}

/* The columns that the query does not use are fetched only when all the others are blank. */
static int row_is_blank(TableReader *reader, sqlite3_value **cells, bool *blank, char **error) {
    const TableShape *shape = reader->shape;
    bool row;
    *blank = true;
    if (!shape->rowid)
        return cells_are_blank(shape->rows, blank);
    for (int i = 0; *blank && i < shape->def.column_count; i++)
        if (shape->sources[i] != SOURCE_ANCHOR)
            TRY(cell_is_blank(cells[i], blank));
    if (!*blank)
        return SQLITE_OK;
    TRY(sql_prepare(sqlite3_db_handle(shape->rows), &reader->whole_row, error,
                    "SELECT %s FROM \"%w\".\"%w\" WHERE %s = ?", shape->star, shape->schema,
                    shape->name, shape->rowid));
    sqlite3_reset(reader->whole_row);
    sqlite3_bind_int64(reader->whole_row, 1, reader->anchor);
    TRY(sql_step(reader->whole_row, &row, error));
    return cells_are_blank(reader->whole_row, blank);
}

OUT_OF_LINE static int refuse_year(const TableReader *reader, char **error) {
    const StreamDef *def = &reader->shape->def;
    int rc = fail(error, SQLITE_CONSTRAINT, "%s is past the year 9999; check unit",
                  value_quote(candidate_given_time(&reader->candidate)).text);
    return column_blame(reader->shape->name, &def->columns[def->time], rc, error);
}

OUT_OF_LINE static void note_span(HourSpans *spans, const Value *time) {
    HourSpan span;
    spans->possible =
        time->type == VALUE_TEXT && time_may_be_span(text_trim_cell(value_text(time)), &span);
    if (!spans->possible)
        return;
    if (spans->count++ == 0)
        *spans = (HourSpans){true, 1, span, false, span.end, span.end, 0, value_quote(time)};
    spans->starts_differ |= span.start != spans->first.start;
    spans->least_end = (int)wide_min(spans->least_end, span.end);
    spans->greatest_end = (int)wide_max(spans->greatest_end, span.end);
    spans->longest = (int)wide_max(spans->longest, span.end - span.start);
}

/*
** Times with true offsets have one or two of those, an hour apart, or else share a time of day, as
** midnights do. The ends of spans move with their starts.
*/
static int check_spans(const TableReader *reader, char **error) {
    enum { HOUR = 60 };
    const HourSpans *spans = &reader->spans;
    int spread = spans->greatest_end - spans->least_end;
    if (!spans->possible || !spans->starts_differ || spread == 0 ||
        (spread == HOUR && spans->longest > 2 * HOUR))
        return SQLITE_OK;
    const StreamDef *def = &reader->shape->def;
    return fail(error, SQLITE_ERROR,
                "%s.%s: %s and the other times end in spans of hours; give one time, and write its "
                "seconds before any offset",
                reader->shape->name, def->columns[def->time].name, spans->example.text);
}

static int read_cells(TableReader *reader, sqlite3_value **cells, char **error) {
    TRY(candidate_read(&reader->candidate, cells, false, error));
    if (reader->candidate.time > reader->last_time)
        return refuse_year(reader, error);
    if (reader->spans.possible)
        note_span(&reader->spans, candidate_given_time(&reader->candidate));
    return candidate_encode(&reader->candidate, error);
}

/* `rc` is what came of reading the row. */
OUT_OF_LINE static int take_unless_blank(TableReader *reader, sqlite3_value **cells, int rc,
                                         char **error) {
    bool blank = false;
    if (rc == SQLITE_CONSTRAINT || rc == SQLITE_OK)
        TRY(row_is_blank(reader, cells, &blank, error));
    if (blank) {
        error_clear(error);
        return SQLITE_OK;
    }
    if (rc != SQLITE_OK && *error)
        error_set(error, "row %lld: %s", (sqlite3_int64)reader->anchor, *error);
    TRY(rc);
    return table_add_row(reader->table, &reader->candidate, reader->anchor, error);
}

/* A blank row has no time and so fails to be read, unless the time is its rowid. */
static int take_row(TableReader *reader, sqlite3_value **cells) {
    int rc = read_cells(reader, cells, reader->error);
    if (rc != SQLITE_OK || reader->timed_by_anchor)
        return take_unless_blank(reader, cells, rc, reader->error);
    return table_add_row(reader->table, &reader->candidate, reader->anchor, reader->error);
}

/* It is true only for a row that fails, which the statement then returns, ending the scan. */
FLATTEN void table_take(sqlite3_context *context, int argc, sqlite3_value **argv) {
    TableReader *reader = sqlite3_get_auxdata(context, 0); /* quicker than checking the pointer */
    if (!reader && argc && (reader = sqlite3_value_pointer(argv[0], READER_POINTER_TYPE)))
        sqlite3_set_auxdata(context, 0, reader, NULL);
    if (reader) {
        reader->anchor = sqlite3_value_int64(argv[argc - 1]);
        reader->rc = take_row(reader, argv + 1);
    }
    if (!reader || reader->rc != SQLITE_OK)
        sqlite3_result_int(context, 1);
}

/* A position is made into an sqlite3_value by a statement of its own. */
OUT_OF_LINE static int anchor_value(TableReader *reader, sqlite3_value **out, char **error) {
    bool row;
    TRY(sql_prepare(sqlite3_db_handle(reader->shape->rows), &reader->position, error, "SELECT ?"));
    sqlite3_reset(reader->position);
    sqlite3_bind_int64(reader->position, 1, reader->anchor);
    TRY(sql_step(reader->position, &row, error));
    *out = sqlite3_column_value(reader->position, 0);
    return SQLITE_OK;
}

static int take_returned_row(TableReader *reader) {
    const TableShape *shape = reader->shape;
    sqlite3_value *cells[MAX_COLUMNS];
    reader->anchor = shape->rowid ? sqlite3_column_int64(shape->rows, shape->def.column_count)
                                  : reader->anchor + 1;
    for (int i = 0; i < shape->def.column_count; i++) {
        if (shape->sources[i] == SOURCE_ANCHOR)
            TRY(anchor_value(reader, &cells[i], reader->error));
        else
            cells[i] = sqlite3_column_value(shape->rows, shape->sources[i]);
    }
    return take_row(reader, cells);
}

FLATTEN static int take_rows(TableReader *reader) {
    sqlite3_stmt *rows = reader->shape->rows;
    if (reader->shape->takes)
        TRY(sqlite3_bind_pointer(rows, 1, reader, READER_POINTER_TYPE, NULL));
    for (;;) {
        bool row;
        TRY(sql_step(rows, &row, reader->error));
        if (!row || reader->rc != SQLITE_OK)
            return reader->rc;
        TRY(take_returned_row(reader));
    }
}

int table_rows_load(TableRows *table, const TableShape *shape, Program *program, char **error) {
    const StreamDef *def = &shape->def;
    *table = (TableRows){.shape = shape, .program = program, .head = head_empty()};
    TableReader reader = {shape, table, error, .last_time = last_time(&def->scale)};
    reader.spans.possible = !def->scale.format;
    reader.timed_by_anchor = shape->sources[def->columns[def->time].position] == SOURCE_ANCHOR;
    int rc = candidate_init(&reader.candidate, def);
    reader.candidate.table = shape->name;
    reader.candidate.packing = PACK_QUICKLY;
    if (rc == SQLITE_OK)
        rc = take_rows(&reader);
    if (rc == SQLITE_OK)
        rc = check_spans(&reader, error);
    sqlite3_reset(shape->rows);
    sqlite3_clear_bindings(shape->rows);
    sqlite3_finalize(reader.position);
    sqlite3_finalize(reader.whole_row);
    candidate_free(&reader.candidate);
    program_pause(program);
    return rc;
}
