/*
** Admits a row. Its values are converted to their columns' types and its time is read, with a
** message that names the cause if it is a bad row. It is then judged by the clocks, and stamped
** with them. A key that a function is given is read here too, as it must be converted in the same
** way.
*/
#include "stream/stream.h"

/* ---- Reading a new row ----------------------------------------------------------------------- */

int candidate_init(Candidate *candidate, const StreamDef *def) {
    *candidate = (Candidate){.def = def, .packing = PACK_DECIMALS};
    candidate->values = allocate_zeroed(sizeof(Value) * (size_t)def->column_count);
    return candidate->values ? SQLITE_OK : SQLITE_NOMEM;
}

void candidate_free(Candidate *candidate) {
    sqlite3_free(candidate->values);
    array_free(&candidate->record);
    array_free(&candidate->joined);
    candidate->values = NULL;
}

OUT_OF_LINE int column_blame(const char *table, const Column *column, int rc, char **error) {
    if (rc != SQLITE_CONSTRAINT)
        return rc;
    return *error ? fail(error, rc, "%s.%s: %s", table, column->name, *error) : SQLITE_NOMEM;
}

/* Says what the cell held, where it stood for NULL. */
OUT_OF_LINE static int refuse_null(sqlite3_value *source, const char *rule, char **error) {
    Value given;
    TRY(value_from_sqlite(source, &given));
    if (!value_present(&given))
        return fail(error, SQLITE_CONSTRAINT, "%s", rule);
    return fail(error, SQLITE_CONSTRAINT, "%s, and %s stands for NULL", rule,
                value_quote(&given).text);
}

static int read_time_cell(const StreamDef *def, sqlite3_value *source, Value *value, int64_t *time,
                          char **error) {
    TRY(column_convert(&def->columns[def->time], source, value, error));
    if (!value_present(value))
        return refuse_null(source, "the time cannot be NULL", error);
    return time_scale_read(&def->scale, value, time, error);
}

int admit_time(const StreamDef *def, const char *table, sqlite3_value *source, Value *value,
               int64_t *time, char **error) {
    int rc = read_time_cell(def, source, value, time, error);
    return column_blame(table, &def->columns[def->time], rc, error);
}

static inline int read_cell(Candidate *candidate, int index, sqlite3_value *source, char **error) {
    const Column *column = &candidate->def->columns[index];
    Value *value = &candidate->values[index];
    if (index == candidate->def->time && !candidate->def->split_time)
        return read_time_cell(candidate->def, source, value, &candidate->time, error);
    int rc = column_convert(column, source, value, error);
    if (rc == SQLITE_CONSTRAINT && candidate->keeps_text && candidate->keeps_text[column->position])
        error_clear(error);
    else
        TRY(rc);
    if (value_present(value))
        return SQLITE_OK;
    candidate->has_null = true;
    return column->not_null ? refuse_null(source, "NOT NULL constraint failed", error) : SQLITE_OK;
}

const char *separator_hint(Text line) {
#define UNSPLIT(command)                                                                           \
    " (the line was not split into cells: import it after .mode csv" command ")"
    static const struct {
        char separator;
        const char *hint;
    } HINTS[] = {{'\t', UNSPLIT(" and .separator \"\\t\"")},
                 {';', UNSPLIT(" and .separator \";\"")},
                 {'|', UNSPLIT(" and .separator |")}};
    for (size_t i = 0; line.size && i < COUNT_OF(HINTS); i++)
        if (memchr(line.data, HINTS[i].separator, line.size))
            return HINTS[i].hint;
    return NULL;
}

/* True if a cell is its column's name; or, in the first row, if every cell could be a name. */
static bool looks_like_header(const Candidate *candidate, bool is_first) {
    const StreamDef *def = candidate->def;
    bool all_names = is_first;
    for (int i = 0; i < def->column_count; i++) {
        const Value *value = &candidate->values[i];
        Text text = value->type == VALUE_TEXT ? text_trim_cell(value_text(value)) : text_of("");
        if (text_is(text, def->columns[i].name))
            return true;
        all_names &= text.size && !is_digit(text.data[0]) && !is_digit(text.data[text.size - 1]);
    }
    return all_names;
}

static bool has_only_blanks(const Candidate *candidate, sqlite3_value **declared) {
    for (int position = 0; position < candidate->def->column_count; position++) {
        Value cell;
        if (value_from_sqlite(declared[position], &cell) != SQLITE_OK ||
            (cell.type != VALUE_NULL &&
             (cell.type != VALUE_TEXT || text_trim_cell(value_text(&cell)).size)))
            return false;
    }
    return true;
}

/* An import leaves every cell but the first NULL if a line is a title or has another separator. */
static const char *import_hint(const Candidate *candidate, sqlite3_value **declared,
                               bool is_first) {
    const StreamDef *def = candidate->def;
    int filled = 0;
    for (int position = 1; position < def->column_count; position++)
        filled += sqlite3_value_type(declared[position]) != SQLITE_NULL;
    const Value *first = &candidate->values[def->declared[0]];
    bool unsplit = def->column_count > 1 && filled == 0 && first->type == VALUE_TEXT;
    const char *separator = unsplit ? separator_hint(value_text(first)) : NULL;
    if (separator)
        return separator;
    if (unsplit && is_first)
        return " (if this is a title, import with --skip 2, or as many lines as precede the rows)";
    return looks_like_header(candidate, is_first)
               ? " (if this is a header row, import with --skip 1, or more to pass a title too)"
               : "";
}

/* Reads the columns after the bad one, so that the row can be recorded whole. */
OUT_OF_LINE static int refuse_row(Candidate *candidate, sqlite3_value **declared, int bad,
                                  bool is_first, char **error) {
    const StreamDef *def = candidate->def;
    for (int position = bad + 1; position < def->column_count; position++) {
        char *ignored = NULL;
        int rc = read_cell(candidate, def->declared[position], declared[position], &ignored);
        sqlite3_free(ignored);
        if (rc != SQLITE_CONSTRAINT)
            TRY(rc);
    }
    candidate->blank = has_only_blanks(candidate, declared);
    if (*error)
        error_set(error, "%s%s", *error, import_hint(candidate, declared, is_first));
    return column_blame(candidate->table, &def->columns[def->declared[bad]], SQLITE_CONSTRAINT,
                        error);
}

int time_cells_join(Value day, Value clock, Bytes *room, Value *out) {
    const Value cells[] = {day, clock};
    room->count = 0;
    *out = (Value){0};
    for (size_t i = 0; i < COUNT_OF(cells); i++) {
        Quoted digits = value_quote(&cells[i]);
        Text text = cells[i].type == VALUE_TEXT ? text_trim_cell(value_text(&cells[i]))
                                                : text_of(digits.text);
        if (!value_present(&cells[i]) || text.size == 0)
            return SQLITE_OK;
        if (i > 0)
            TRY(bytes_append(room, string_bytes(" ")));
        TRY(bytes_append(room, text_bytes(text)));
    }
    *out = value_string(VALUE_TEXT, (Text){(const char *)room->items, room->count});
    return SQLITE_OK;
}

/* The cells are taken as they came, since a numeric column would drop the zeros of 0930. */
static int read_joined_time(Candidate *candidate, sqlite3_value **declared, char **error) {
    const StreamDef *def = candidate->def;
    Value day, clock;
    TRY(value_from_sqlite(declared[def->columns[def->time].position], &day));
    TRY(value_from_sqlite(declared[def->columns[def->clock].position], &clock));
    TRY(time_cells_join(day, clock, &candidate->joined, &candidate->joined_time));
    if (!value_present(&candidate->joined_time))
        return fail(error, SQLITE_CONSTRAINT, "the time cannot be NULL, and needs both %s and %s",
                    def->columns[def->time].name, def->columns[def->clock].name);
    return time_scale_read(&def->scale, &candidate->joined_time, &candidate->time, error);
}

/* For the definitions in which the time column does not settle the time by itself. */
OUT_OF_LINE static int finish_time(Candidate *candidate, sqlite3_value **declared, bool is_first,
                                   char **error) {
    const StreamDef *def = candidate->def;
    int rc = def->split_time ? read_joined_time(candidate, declared, error) : SQLITE_OK;
    if (rc == SQLITE_CONSTRAINT)
        return refuse_row(candidate, declared, def->columns[def->time].position, is_first, error);
    TRY(rc);
    candidate->repeats = def->scale.repeated_hour == REPEATED_INFER &&
                         time_scale_repeats(&def->scale, candidate_given_time(candidate),
                                            candidate->time, &candidate->repeat);
    return SQLITE_OK;
}

int candidate_read(Candidate *candidate, sqlite3_value **declared, bool is_first, char **error) {
    const StreamDef *def = candidate->def;
    candidate->has_null = candidate->blank = candidate->repeats = false;
    for (int position = 0, count = def->column_count; position < count; position++) {
        int rc = read_cell(candidate, def->declared[position], declared[position], error);
        if (rc != SQLITE_OK)
            return rc == SQLITE_CONSTRAINT
                       ? refuse_row(candidate, declared, position, is_first, error)
                       : rc;
    }
    bool settled = !def->split_time && def->scale.repeated_hour != REPEATED_INFER;
    return settled ? SQLITE_OK : finish_time(candidate, declared, is_first, error);
}

void candidate_infer_time(Candidate *candidate, int64_t previous, bool went_back) {
    const Repeat *repeat = &candidate->repeat;
    bool starts_stretch = repeat->later == repeat->change;
    if (went_back || previous > repeat->earlier || (previous == repeat->earlier && starts_stretch))
        candidate->time = repeat->later;
}

Drop candidate_nulls(const Candidate *candidate, int *column) {
    const StreamDef *def = candidate->def;
    if (!candidate->has_null)
        return DROP_NONE;
    for (*column = 0; *column < def->key_count; ++*column)
        if (!value_present(&candidate->values[*column]))
            return DROP_NULL_KEY;
    for (; def->requires && *column < def->column_count; ++*column)
        if (def->columns[*column].required && !value_present(&candidate->values[*column]))
            return DROP_NULL_VALUE;
    return DROP_NONE;
}

/* ---- Judging and stamping it ----------------------------------------------------------------- */

int gate_judge(Gate gate, const Candidate *candidate, Verdict *out, char **error) {
    const StreamDef *def = candidate->def;
    Key key = {key_hash(def, candidate->values), {candidate->record.items, candidate->key_size}};
    *out = (Verdict){.key = key, .clock = gate.head->clock};
    out->drop = candidate_nulls(candidate, &out->column);
    if (out->drop != DROP_NONE)
        return SQLITE_OK;
    if (def->key_lag) {
        TRY(clocks_load(gate.clocks, def, gate.buffer, out->key, &out->key_clock, error));
        out->clock = key_clock_read(out->key_clock, def, gate.head);
    }
    out->column = def->time;
    out->drop = candidate->time < out->clock - def->grace && !candidate->never_late ? DROP_LATE
                : candidate->time < gate.head->line                                 ? DROP_EXPIRED
                                                                                    : DROP_NONE;
    return SQLITE_OK;
}

Row gate_stamp(Gate gate, const Candidate *candidate, const Verdict *verdict) {
    return (Row){.at = {candidate->time, gate.head->last_id + 1},
                 .stamp = {verdict->clock, gate.head->sealed, gate.head->flushed},
                 .hash = verdict->key.hash,
                 .key_size = (uint32_t)candidate->key_size};
}

void gate_count(Gate gate, const Candidate *candidate, const Verdict *verdict) {
    Head *head = gate.head;
    int64_t time = candidate->time;
    head->last_id++;
    if (verdict->drop != DROP_NONE)
        return;
    if (verdict->key_clock)
        key_clock_note(verdict->key_clock, head, time);
    head->accepted++;
    head->least = time < head->least ? time : head->least;
    head->greatest = time > head->greatest ? time : head->greatest;
}

/* ---- Reading a key that a function was given ------------------------------------------------- */

/* Text that a numeric column would refuse is a key that no row has. */
static int read_key_part(GivenKey *key, int index, sqlite3_value *source, char **error) {
    Value *value = &key->values[index];
    sqlite3_value *copy = sqlite3_value_dup(source); /* Converting may change it. */
    int rc = copy ? column_convert(&key->def->columns[index], copy, value, error) : SQLITE_NOMEM;
    if (rc == SQLITE_CONSTRAINT) {
        error_clear(error);
        rc = SQLITE_OK;
    }
    if (rc == SQLITE_OK)
        rc = value_keep(value, &key->arena);
    sqlite3_value_free(copy);
    return rc;
}

static int read_key_parts(GivenKey *key, sqlite3_value *source, bool *fits, char **error) {
    int count = key->def->key_count;
    if (!key->split) {
        sqlite3_str *sql = sqlite3_str_new(key->db);
        for (int i = 0; i < count; i++)
            sqlite3_str_appendf(sql, "%sjson_extract(?1, '$[%d]')", i ? ", " : "SELECT ", i);
        sqlite3_str_appendf(
            sql, " WHERE CASE WHEN json_valid(?1) THEN json_array_length(?1) = %d END", count);
        TRY(sql_prepare_built(key->db, &key->split, sql, error));
    }
    TRY(sqlite3_bind_value(key->split, 1, source));
    TRY(sql_step(key->split, fits, error));
    int rc = SQLITE_OK;
    for (int i = 0; *fits && i < count && rc == SQLITE_OK; i++)
        rc = read_key_part(key, i, sqlite3_column_value(key->split, i), error);
    sqlite3_reset(key->split);
    return rc;
}

int given_key_try(GivenKey *key, sqlite3_value *source, bool *fits, char **error) {
    const StreamDef *def = key->def;
    *fits = true;
    arena_clear(&key->arena);
    key->values = arena_object(&key->arena, sizeof(Value) * (size_t)def->column_count);
    if (!key->values)
        return SQLITE_NOMEM;
    if (def->key_count == 1)
        return read_key_part(key, 0, source, error);
    bool has_parts = def->key_count > 1 && sqlite3_value_type(source) != SQLITE_NULL;
    return has_parts ? read_key_parts(key, source, fits, error) : SQLITE_OK;
}

int given_key_read(GivenKey *key, sqlite3_value *source, bool *possible, char **error) {
    const StreamDef *def = key->def;
    bool fits;
    TRY(given_key_try(key, source, &fits, error));
    if (!fits) {
        Value given;
        TRY(value_from_sqlite(source, &given));
        return fail(error, SQLITE_ERROR, "the key %s is not a JSON array of %d values",
                    value_quote(&given).text, def->key_count);
    }
    *possible = true;
    for (int i = 0; i < def->key_count; i++)
        *possible &= value_present(&key->values[i]);
    return SQLITE_OK;
}

int given_key_encode(GivenKey *key, Key *out, char **error) {
    size_t size;
    TRY(record_encode(key->def, key->values, PACK_DECIMALS, &key->record, &size, error));
    *out = (Key){key_hash(key->def, key->values), {key->record.items, size}};
    return SQLITE_OK;
}

void given_key_free(GivenKey *key) {
    sql_finalize(&key->split);
    arena_free(&key->arena);
    array_free(&key->record);
}
