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

static int compute_cells(Program *program, Value *cells, char **error) {
    Value raised;
    TRY(run_single(program, program->inputs, cells, &raised, error));
    for (size_t i = 0, column = 0; i < program->cells.count; i++) {
        const Cell *cell = &program->cells.items[i];
        if (cell->sql && raised.type == VALUE_ERROR)
            cells[i] = raised;
        else if (cell->sql)
            TRY(run_column(program->inputs, (int)column++, &cells[i]));
        else if (!cell->kept)
            cells[i] = (Value){0};
    }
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

int slot_fill(Program *program, Slot *slot, Position at, Slice record, SlotTotals *totals,
              char **error) {
    if (!record_decode(program->stream, record, at.time, program->record, program->columns_read))
        return fail(error, SQLITE_CORRUPT_VTAB, "row %lld is damaged", (sqlite3_int64)at.id);
    slot->at = at;
    for (size_t i = 0; i < program->cells.count; i++)
        slot->cells[i] = column_value(program, program->cells.items[i].column, at);
    if (program->inputs)
        TRY(compute_cells(program, slot->cells, error));
    for (size_t i = 0; i < program->cells.count; i++) {
        int rc = value_has_bytes(&slot->cells[i])
                     ? own_cell(program, &program->cells.items[i], &slot->cells[i], totals)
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

void slot_clear_time(const Program *program, Slot *slot) {
    for (size_t i = 0; i < program->cells.count; i++) {
        int column = program->cells.items[i].column;
        if ((column == COLUMN_TIME || column == program->stream->time) &&
            value_is_number(&slot->cells[i]))
            slot->cells[i] = (Value){0};
    }
}

void slot_release(const Program *program, Slot *slot, SlotTotals *totals) {
    release_cells(slot->cells, program->cells.count, totals);
}
