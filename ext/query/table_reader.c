#include "query/table_reader.h"

#include "base/limits.h"
#include "time/date.h"

/* With no max_future here, this is what catches microseconds among milliseconds. */
static int64_t last_time(const TimeScale *scale) {
    if (!scale->unit)
        return INT64_MAX;
    return saturate(((Wide)LAST_WRITTEN_SECOND + 1) * time_scale_second(scale) - 1);
}

int table_reader_open(TableReader *reader, const TableShape *shape) {
    *reader = (TableReader){.shape = shape, .last_time = last_time(&shape->def.scale)};
    TRY(candidate_init(&reader->candidate, &shape->def));
    reader->candidate.table = shape->name;
    reader->candidate.skips_blanks = true;
    return SQLITE_OK;
}

void table_reader_close(TableReader *reader) {
    if (reader->shape)
        sqlite3_reset(reader->shape->rows);
    sql_finalize(&reader->position);
    sql_finalize(&reader->whole_row);
    candidate_free(&reader->candidate);
}

static int cells_are_blank(sqlite3_stmt *row, int count, bool *blank) {
    *blank = true;
    for (int i = 0; i < count && *blank; i++) {
        Value cell;
        TRY(value_from_sqlite(sqlite3_column_value(row, i), &cell));
        *blank = cell.type == VALUE_NULL ||
                 (cell.type == VALUE_TEXT && text_trim_cell(value_text(&cell)).size == 0);
    }
    return SQLITE_OK;
}

/* The columns that the query does not use are fetched only when all the others are blank. */
OUT_OF_LINE static int row_is_blank(TableReader *reader, bool *blank, char **error) {
    const TableShape *shape = reader->shape;
    bool has_rowid = shape->rowid != NULL, row;
    TRY(cells_are_blank(shape->rows, sqlite3_column_count(shape->rows) - has_rowid, blank));
    if (!*blank || !has_rowid)
        return SQLITE_OK;
    TRY(sql_prepare(sqlite3_db_handle(shape->rows), &reader->whole_row, error,
                    "SELECT * FROM \"%w\".\"%w\" WHERE %s = ?", shape->schema, shape->name,
                    shape->rowid));
    sqlite3_reset(reader->whole_row);
    sqlite3_bind_int64(reader->whole_row, 1, reader->anchor);
    TRY(sql_step(reader->whole_row, &row, error));
    return cells_are_blank(reader->whole_row, row ? sqlite3_column_count(reader->whole_row) : 0,
                           blank);
}

/* A position is made into an sqlite3_value by a statement of its own. */
OUT_OF_LINE static int anchor_value(TableReader *reader, sqlite3_value **out, char **error) {
    sqlite3_stmt *rows = reader->shape->rows;
    bool row;
    if (reader->shape->rowid) {
        *out = sqlite3_column_value(rows, sqlite3_column_count(rows) - 1);
        return SQLITE_OK;
    }
    TRY(sql_prepare(sqlite3_db_handle(rows), &reader->position, error, "SELECT ?"));
    sqlite3_reset(reader->position);
    sqlite3_bind_int64(reader->position, 1, reader->anchor);
    TRY(sql_step(reader->position, &row, error));
    *out = sqlite3_column_value(reader->position, 0);
    return SQLITE_OK;
}

OUT_OF_LINE static int refuse_year(const TableReader *reader, char **error) {
    const StreamDef *def = &reader->shape->def;
    int rc = fail(error, SQLITE_CONSTRAINT, "%s is past the year 9999; check unit",
                  value_quote(&reader->candidate.values[def->time]).text);
    return column_blame(reader->shape->name, &def->columns[def->time], rc, error);
}

static int read_cells(TableReader *reader, char **error) {
    const TableShape *shape = reader->shape;
    sqlite3_value *values[MAX_COLUMNS];
    for (int i = 0; i < shape->def.column_count; i++) {
        if (shape->sources[i] == SOURCE_ANCHOR)
            TRY(anchor_value(reader, &values[i], error));
        else
            values[i] = sqlite3_column_value(shape->rows, shape->sources[i]);
    }
    TRY(candidate_read(&reader->candidate, values, false, error));
    if (reader->candidate.time > reader->last_time)
        return refuse_year(reader, error);
    return candidate_encode(&reader->candidate, error);
}

/*
** A blank row has no time, so only one that fails need be looked at, unless its rowid is the time.
*/
static int read_row(TableReader *reader, bool *blank, char **error) {
    const TableShape *shape = reader->shape;
    int rc = read_cells(reader, error);
    bool timed_by_anchor =
        shape->sources[shape->def.columns[shape->def.time].position] == SOURCE_ANCHOR;
    *blank = false;
    if (rc == SQLITE_CONSTRAINT || (rc == SQLITE_OK && timed_by_anchor))
        TRY(row_is_blank(reader, blank, error));
    if (*blank) {
        error_clear(error);
        return SQLITE_OK;
    }
    if (rc != SQLITE_OK && *error)
        error_set(error, "row %lld: %s", (sqlite3_int64)reader->anchor, *error);
    return rc;
}

int table_reader_next(TableReader *reader, bool *row, char **error) {
    sqlite3_stmt *rows = reader->shape->rows;
    for (bool blank = true; blank;) {
        TRY(sql_step(rows, row, error));
        if (!*row)
            break;
        reader->anchor = reader->shape->rowid
                             ? sqlite3_column_int64(rows, sqlite3_column_count(rows) - 1)
                             : reader->anchor + 1;
        TRY(read_row(reader, &blank, error));
    }
    return SQLITE_OK;
}
