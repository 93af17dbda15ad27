#include "output/slot.h"

#include "define/record.h"
#include "output/run.h"

/* What the allocator adds to each string, roughly. */
enum { OVERHEAD = 24 };

static Value column_value(const Program *program, int column, Position at) {
    if (column >= 0)
        return program->record[column];
    if (column == COLUMN_TIME)
        return value_integer(at.time);
    return column == COLUMN_ROWID && at.id ? value_integer(at.id) : (Value){0};
}

static inline int read_columns(Program *program, const CellList *cells, Slot *slot, Position at,
                               Slice record, char **error) {
    Value *columns = cells->mixed ? program->record + cells->first_read : slot->cells;
    if (!record_decode_from(cells->def, record, at.time, columns, cells->first_read,
                            cells->columns_read))
        return fail(error, SQLITE_CORRUPT_VTAB, "row %lld is damaged", (sqlite3_int64)at.id);
    slot->at = at;
    for (size_t i = 0; cells->mixed && i < cells->count; i++)
        slot->cells[i] = column_value(program, cells->items[i].column, at);
    return SQLITE_OK;
}

static int compute_alone(Program *program, const Cell *cell, const Value *row, Value *out,
                         char **error) {
    int rc = run_single(program, &program->feed, cell->alone, row, out, error);
    if (rc == SQLITE_OK && out->type != VALUE_ERROR) {
        rc = run_column(cell->alone, 0, out);
        rc = rc == SQLITE_OK ? value_keep(out, &program->scratch) : rc;
    }
    sqlite3_reset(cell->alone);
    return rc;
}

/* One statement computes them all, so if it raises, each is tried alone where that matters. */
static int compute_cells(Program *program, Value *row, char **error) {
    const Plan *plan = &program->plan;
    Value raised;
    TRY(run_single(program, &program->feed, plan->inputs, row, &raised, error));
    for (size_t i = 0, column = 0; i < plan->members.count; i++) {
        const Cell *cell = &plan->members.items[i];
        if (!cell->sql)
            continue;
        if (raised.type != VALUE_ERROR)
            TRY(run_column(plan->inputs, (int)column++, &row[i]));
        else if (cell->alone)
            TRY(compute_alone(program, cell, row, &row[i], error));
        else
            row[i] = raised;
    }
    for (size_t i = 0; i < plan->members.count; i++)
        if (!plan->members.items[i].kept)
            row[i] = (Value){0};
    return SQLITE_OK;
}

static int own_cell(Program *program, const Cell *cell, Value *value, SlotTotals *totals) {
    if (cell->numeric_for)
        TRY(run_to_number(program, cell->numeric_for, value));
    if (!value_has_bytes(value))
        return SQLITE_OK;
    TRY(value_own(value));
    totals->bytes += value->size + OVERHEAD;
    totals->faults |= value->type == VALUE_ERROR;
    return SQLITE_OK;
}

static void release_cells(Value *cells, size_t count, SlotTotals *totals) {
    for (size_t i = 0; i < count; i++) {
        if (value_has_bytes(&cells[i])) {
            totals->bytes -= cells[i].size + OVERHEAD;
            value_release(&cells[i]);
        }
    }
}

/* Computes the cells that are expressions, and gives those that have bytes their own. */
OUT_OF_LINE static int complete_cells(Program *program, Slot *slot, SlotTotals *totals,
                                      char **error) {
    const CellList *cells = &program->plan.members;
    if (program->plan.inputs)
        TRY(compute_cells(program, slot->cells, error));
    for (size_t i = 0; i < cells->count; i++) {
        int rc = value_has_bytes(&slot->cells[i])
                     ? own_cell(program, &cells->items[i], &slot->cells[i], totals)
                     : SQLITE_OK;
        if (rc != SQLITE_OK) {
            release_cells(slot->cells, i, totals);
            return rc;
        }
    }
    if (program->scratch.used)
        arena_clear(&program->scratch);
    return SQLITE_OK;
}

OUT_OF_LINE static int fill_any(Program *program, Slot *slot, const Row *row, SlotTotals *totals,
                                char **error) {
    const CellList *cells = &program->plan.members;
    bool complete = !program->plan.inputs;
    TRY(read_columns(program, cells, slot, row->at, row_record(row), error));
    for (size_t i = 0; i < cells->count; i++)
        complete &= !value_has_bytes(&slot->cells[i]);
    return complete ? SQLITE_OK : complete_cells(program, slot, totals, error);
}

/* The usual case by itself, for speed: the cells are numbers that stand together in the record. */
static bool fill_numbers(const CellList *cells, Slot *slot, const Row *row) {
    int passed = cells->first_read - record_first_after_key(cells->def);
    if (cells->mixed || passed < 0)
        return false;
    Reader reader = reader_of(row_after_key(row));
    for (; passed > 0; passed--)
        skip_value(&reader);
    slot->at = row->at;
    for (Value *cell = slot->cells, *end = cell + cells->count; cell < end; cell++)
        if (!read_if_number(&reader, cell))
            return false;
    return true;
}

int slot_fill(Program *program, Slot *slot, const Row *row, SlotTotals *totals, char **error) {
    return fill_numbers(&program->plan.members, slot, row)
               ? SQLITE_OK
               : fill_any(program, slot, row, totals, error);
}

void slot_release(const Program *program, Slot *slot, SlotTotals *totals) {
    release_cells(slot->cells, program->plan.members.count, totals);
}

int program_anchor(Program *program, Position at, Slice record, bool has_time, const Slot **out,
                   char **error) {
    const CellList *cells = &program->plan.anchors;
    Slot *slot = program->anchor;
    *out = slot;
    slot->at = at;
    if (cells->count == 0)
        return SQLITE_OK;
    TRY(bytes_assign(&program->anchor_record, record));
    TRY(read_columns(program, cells, slot, at, bytes_slice(&program->anchor_record), error));
    for (size_t i = 0; !has_time && i < cells->count; i++)
        if (cells->items[i].column == COLUMN_TIME || cells->items[i].column == cells->def->time)
            slot->cells[i] = (Value){0};
    return SQLITE_OK;
}
