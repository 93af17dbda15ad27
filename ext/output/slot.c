/*
** Slots and partial aggregates: the two forms in which a program holds rows.
**
** A slot is one row cut down to the plan's cells, and owns the bytes of those. A partial aggregate
** stands for many consecutive rows. It has a state for each term of every range that uses partials,
** and one string with the bytes of all the values that those states keep.
**
** A partial is encoded as its number of rows, its states with their pointers zeroed, that string,
** and a checksum that is seeded with the plan's name for its partials.
*/
#include "output/internal.h"

/* ---- Slots ----------------------------------------------------------------------------------- */

/* What the allocator adds to each string, roughly. */
enum { STRING_OVERHEAD = 24 };

static Value read_cell_column(Program *program, const CellList *cells, int column, Position at) {
    if (column == COLUMN_LOCAL)
        return time_scale_local(&cells->def->scale, at.time,
                                cells == &program->plan.anchors ? program->anchor_local
                                                                : program->row_local);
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
        slot->cells[i] = read_cell_column(program, cells, cells->items[i].column, at);
    return SQLITE_OK;
}

static int compute_alone(Program *program, const Cell *cell, const Value *row, Value *out,
                         char **error) {
    int rc = run_single(program, &program->feed, cell->alone, row, out, error);
    if (rc == SQLITE_OK && out->type != VALUE_ERROR)
        rc = run_column(cell->alone, 0, out);
    if (rc == SQLITE_OK)
        rc = value_keep(out, &program->scratch);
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
    if (cell->numeric_for && value_has_bytes(value))
        TRY(run_to_number(program, cell->numeric_for, value));
    if (!value_has_bytes(value))
        return SQLITE_OK;
    TRY(value_own(value));
    totals->bytes += value->size + STRING_OVERHEAD;
    totals->faults |= value->type == VALUE_ERROR;
    return SQLITE_OK;
}

static void release_cells(Value *cells, size_t count, SlotTotals *totals) {
    for (size_t i = 0; i < count; i++) {
        if (value_has_bytes(&cells[i])) {
            totals->bytes -= cells[i].size + STRING_OVERHEAD;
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
        int rc = own_cell(program, &cells->items[i], &slot->cells[i], totals);
        if (rc != SQLITE_OK) {
            release_cells(slot->cells, i, totals);
            return rc;
        }
    }
    if (program->scratch.used)
        arena_clear(&program->scratch);
    return SQLITE_OK;
}

OUT_OF_LINE static int fill_any_cells(Program *program, Slot *slot, const Row *row,
                                      SlotTotals *totals, char **error) {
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
               : fill_any_cells(program, slot, row, totals, error);
}

void slot_release(const Program *program, Slot *slot, SlotTotals *totals) {
    release_cells(slot->cells, program->plan.members.count, totals);
}

int program_row_held(Program *program, const Hold *hold, const Row *row, const Slot *anchor,
                     Arena *arena, Held *out, char **error) {
    SlotTotals totals = {0};
    int rc = SQLITE_OK;
    TRY(slot_fill(program, program->member, row, &totals, error));
    if (hold->scan < 0) {
        *out = slot_held(program->member, hold);
    } else {
        const Call *call = &program->plan.calls.items[hold->scan];
        Value args[MAX_ARGS] = {{0}}, raised;
        program->feed.anchor = anchor->cells;
        rc = scan_row(program, call, call->rows, program->member->cells, args, &raised, error);
        *out = (Held){raised.type == VALUE_ERROR ? raised : args[0], row->at.time};
    }
    if (rc == SQLITE_OK)
        rc = value_keep(&out->value, arena);
    if (program->scratch.used)
        arena_clear(&program->scratch);
    slot_release(program, program->member, &totals);
    return rc;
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
        if (cells->items[i].column == COLUMN_TIME || cells->items[i].column == COLUMN_LOCAL ||
            cells->items[i].column == cells->def->time)
            slot->cells[i] = (Value){0};
    return SQLITE_OK;
}

int program_admits(Program *program, const Row *row, bool *out, char **error) {
    const CellList *cells = &program->plan.tested;
    Expression *where = program->plan.where;
    Slot *slot = program->tested;
    Value raised;
    *out = true;
    if (!where)
        return SQLITE_OK;
    if (!fill_numbers(cells, slot, row))
        TRY(read_columns(program, cells, slot, row_place(row), row_record(row), error));
    TRY(run_expression(program, where, slot->cells, &raised, error));
    *out = raised.type != VALUE_ERROR && sqlite3_column_int(where->statement, 0);
    if (raised.type == VALUE_ERROR)
        arena_clear(&program->scratch);
    return SQLITE_OK;
}

/* ---- Partial aggregates ---------------------------------------------------------------------- */

struct Partial {
    int64_t rows;
    size_t size; /* of the states */
    Bytes text;  /* the bytes of the values in the states, one after the other */
    uint8_t states[];
};

/* One of the values that some states keep, which are numbered up to plan.kept.count. */
static Value *kept_value(const Program *program, const uint8_t *states, size_t index) {
    return (Value *)(states + program->plan.kept.items[index]);
}

int partial_new(const Program *program, Partial **out) {
    *out = allocate_zeroed(sizeof(Partial) + program->plan.partial.size);
    if (!*out)
        return SQLITE_NOMEM;
    (*out)->size = program->plan.partial.size;
    return SQLITE_OK;
}

void partial_free(Partial *partial) {
    if (partial)
        array_free(&partial->text);
    sqlite3_free(partial);
}

void partial_clear(const Program *program, Partial *partial) {
    partial->rows = 0;
    partial->text.count = 0;
    memset(partial->states, 0, program->plan.partial.size);
}

int64_t partial_rows(const Partial *partial) {
    return partial->rows;
}

Held partial_held(const Partial *partial, const Hold *hold) {
    return *(const Held *)(partial->states + hold->term.partial_offset);
}

size_t partial_bytes(const Partial *partial) {
    return sizeof *partial + partial->size + partial->text.capacity;
}

/* True if the states' values point at exactly the partial's own text, as between additions. */
static bool owns_text(const Program *program, const Partial *partial) {
    for (size_t i = 0, offset = 0; i < program->plan.kept.count; i++) {
        const Value *value = kept_value(program, partial->states, i);
        if (!value_has_bytes(value))
            continue;
        if (!partial->text.items || value->bytes != partial->text.items + offset)
            return false;
        offset += value->size;
    }
    return true;
}

/* Some values may point into the old text, so the new one is put together elsewhere first. */
static int own_text(Program *program, Partial *partial) {
    if (owns_text(program, partial))
        return SQLITE_OK;
    Bytes *gathered = &program->partial_text;
    gathered->count = 0;
    program->direct = false; /* program_outputs() assumes that every value is a number or NULL */
    for (size_t i = 0; i < program->plan.kept.count; i++) {
        const Value *value = kept_value(program, partial->states, i);
        program->partials_have_faults |= value->type == VALUE_ERROR;
        if (value_has_bytes(value) && value->size)
            TRY(bytes_append(gathered, (Slice){value->bytes, value->size}));
    }
    TRY(array_reserve(&partial->text, gathered->count + 1)); /* even empty text needs an address */
    TRY(bytes_assign(&partial->text, bytes_slice(gathered)));
    for (size_t i = 0, offset = 0; i < program->plan.kept.count; i++) {
        Value *value = kept_value(program, partial->states, i);
        if (value_has_bytes(value)) {
            value->bytes = partial->text.items + offset;
            offset += value->size;
        }
    }
    return SQLITE_OK;
}

const Partial *slot_partial(const Slot *placeholder) {
    const uint8_t *states = placeholder->cells[0].bytes;
    return states ? (const Partial *)(states - offsetof(Partial, states)) : NULL;
}

void slot_make_gap(const Program *program, Slot *slot, Position at, const Partial *partial) {
    slot->at = at;
    memset(slot->cells, 0, sizeof(Value) * program->plan.members.count);
    slot->cells[0] = (Value){.type = VALUE_PARTIAL, .bytes = partial ? partial->states : NULL};
}

static int64_t slot_rows(const Slot *slot) {
    if (!slot_is_gap(slot))
        return 1;
    return slot_partial(slot) ? slot_partial(slot)->rows : 0;
}

int partial_add_slots(Program *program, Partial *partial, Cells cells, int64_t low, int64_t high) {
    for (int64_t i = low; i < high; i++) {
        const Slot *slot = slot_of(cells_row(cells, i));
        ASSERT(!slot_is_gap(slot) || slot_partial(slot) != partial);
        partial->rows += slot_rows(slot);
    }
    layout_add_rows(&program->plan.partial, partial->states, cells, low, high);
    return own_text(program, partial);
}

int partial_add_row(Program *program, Partial *partial, const Row *row, char **error) {
    if (program->plan.partial.count == 0) {
        partial->rows++;
        return SQLITE_OK;
    }
    SlotTotals totals = {0};
    TRY(slot_fill(program, program->member, row, &totals, error));
    int rc = partial_add_slots(program, partial, (Cells){program->member->cells, 0}, 0, 1);
    slot_release(program, program->member, &totals);
    return rc;
}

int partial_encode(const Program *program, const Partial *partial, Bytes *out) {
    size_t start = out->count;
    uint8_t *at = bytes_room(out, MAX_VARINT + partial->size);
    if (!at)
        return SQLITE_NOMEM;
    at = put_varint(at, (uint64_t)partial->rows);
    bytes_end(out, put_slice(at, (Slice){partial->states, partial->size}));
    size_t text_size = 0;
    for (size_t i = 0; i < program->plan.kept.count; i++) {
        const Value *value = kept_value(program, partial->states, i);
        if (!value_has_bytes(value))
            continue;
        memset(at + program->plan.kept.items[i] + offsetof(Value, bytes), 0, sizeof value->bytes);
        text_size += value->size;
    }
    TRY(bytes_append(out, (Slice){partial->text.items, text_size}));
    return checksum_append(out, start, program->plan.partial_name);
}

int64_t partial_encoded_rows(Slice encoded) {
    Reader reader = reader_of(encoded);
    return read_count(&reader);
}

/* Checks a decoded value, and points it at its bytes. */
static bool attach_value(Value *value, Reader *text) {
    uint8_t json;
    memcpy(&json, &value->json, 1);
    if (value->type < VALUE_ERROR || value->type > VALUE_BLOB || json > 1)
        return false;
    if (!value_has_bytes(value))
        return value->size == 0;
    value->bytes = read_slice(text, value->size).data;
    return !text->bad;
}

/* Leaves the states in program->spare, pointing into the bytes. False if those are damaged. */
static bool decode_partial(Program *program, Slice encoded, int64_t *rows) {
    if (!checksum_strip(&encoded, program->plan.partial_name))
        return false;
    Reader reader = reader_of(encoded);
    *rows = read_count(&reader);
    Slice states = read_slice(&reader, program->plan.partial.size);
    if (reader.bad)
        return false;
    put_slice(program->spare, states);
    for (size_t i = 0; i < program->plan.kept.count; i++)
        if (!attach_value(kept_value(program, program->spare, i), &reader))
            return false;
    return reader_done(&reader);
}

int partial_add_encoded(Program *program, Partial *partial, Slice encoded, char **error) {
    int64_t rows = 0;
    if (!decode_partial(program, encoded, &rows) || partial->rows + rows >= ALL_ROWS)
        return fail(error, SQLITE_CORRUPT_VTAB, "stored partial aggregates are damaged");
    partial->rows += rows;
    layout_merge(&program->plan.partial, partial->states, program->spare);
    return own_text(program, partial);
}
