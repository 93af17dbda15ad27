#include "output/fold.h"

#include "base/hash.h"

struct Fold {
    int64_t rows;
    size_t size; /* of the states */
    Bytes text;  /* the bytes of the values in the states, one after the other */
    uint8_t states[];
};

/* Visits the values that lead each state, in the order of the terms. */
typedef struct {
    const Layout *layout;
    uint8_t *states;
    size_t term;
    int index;
} KeptValues;

static KeptValues kept_values(const Program *program, uint8_t *states) {
    return (KeptValues){.layout = &program->plan.fold, .states = states};
}

/* NULL after the last. */
static Value *next_value(KeptValues *values) {
    for (; values->term < values->layout->count; values->term++, values->index = 0) {
        const Term *term = &values->layout->items[values->term];
        if (values->index < term->monoid->values)
            return (Value *)(values->states + term->offset) + values->index++;
    }
    return NULL;
}

int fold_new(const Program *program, Fold **out) {
    *out = allocate_zeroed(sizeof(Fold) + program->plan.fold.size);
    if (!*out)
        return SQLITE_NOMEM;
    (*out)->size = program->plan.fold.size;
    return SQLITE_OK;
}

void fold_free(Fold *fold) {
    if (fold)
        array_free(&fold->text);
    sqlite3_free(fold);
}

void fold_clear(const Program *program, Fold *fold) {
    fold->rows = 0;
    fold->text.count = 0;
    memset(fold->states, 0, program->plan.fold.size);
}

int64_t fold_rows(const Fold *fold) {
    return fold->rows;
}

size_t fold_bytes(const Fold *fold) {
    return sizeof *fold + fold->size + fold->text.capacity;
}

/* The quick way to finish a result assumes that every value is a number or NULL. */
static void note_value(Program *program, const Value *value) {
    program->folds_have_faults |= value->type == VALUE_ERROR;
    program->direct &= !value_has_bytes(value);
}

/* True if the states' values point at exactly the fold's own text, as they do between additions. */
static bool owns_text(const Program *program, Fold *fold) {
    KeptValues values = kept_values(program, fold->states);
    size_t offset = 0;
    for (const Value *value; (value = next_value(&values));) {
        if (!value_has_bytes(value))
            continue;
        if (!fold->text.items || value->bytes != fold->text.items + offset)
            return false;
        offset += value->size;
    }
    return true;
}

/* Some values may point into the old text, so the new one is put together elsewhere first. */
static int copy_text_in(Program *program, Fold *fold) {
    Bytes *gathered = &program->fold_text;
    KeptValues values = kept_values(program, fold->states);
    gathered->count = 0;
    for (const Value *value; (value = next_value(&values));) {
        note_value(program, value);
        if (value_has_bytes(value) && value->size)
            TRY(bytes_append(gathered, (Slice){value->bytes, value->size}));
    }
    TRY(array_reserve(&fold->text, gathered->count + 1)); /* even empty text needs an address */
    TRY(bytes_assign(&fold->text, bytes_slice(gathered)));
    const uint8_t *next = fold->text.items;
    values = kept_values(program, fold->states);
    for (Value *value; (value = next_value(&values));) {
        if (value_has_bytes(value)) {
            value->bytes = next;
            next += value->size;
        }
    }
    return SQLITE_OK;
}

static int own_text(Program *program, Fold *fold) {
    return owns_text(program, fold) ? SQLITE_OK : copy_text_in(program, fold);
}

const Fold *slot_fold(const Slot *placeholder) {
    const uint8_t *states = placeholder->cells[0].bytes;
    return states ? (const Fold *)(states - offsetof(Fold, states)) : NULL;
}

void slot_make_gap(const Program *program, Slot *slot, Position at, const Fold *fold) {
    slot->at = at;
    memset(slot->cells, 0, sizeof(Value) * program->plan.members.count);
    slot->cells[0] = (Value){.type = VALUE_FOLD, .bytes = fold ? fold->states : NULL};
}

static int64_t rows_in(const Slot *slot) {
    if (!slot_is_gap(slot))
        return 1;
    return slot_fold(slot) ? slot_fold(slot)->rows : 0;
}

int fold_add_slots(Program *program, Fold *fold, Cells cells, int64_t low, int64_t high) {
    for (int64_t i = low; i < high; i++)
        fold->rows += rows_in(slot_of(cells_row(cells, i)));
    layout_add_rows(&program->plan.fold, fold->states, cells, low, high);
    return own_text(program, fold);
}

int fold_add_row(Program *program, Fold *fold, const Row *row, char **error) {
    if (program->plan.fold.count == 0) {
        fold->rows++;
        return SQLITE_OK;
    }
    SlotTotals totals = {0};
    TRY(slot_fill(program, program->member, row, &totals, error));
    int rc = fold_add_slots(program, fold, (Cells){program->member->cells, 0}, 0, 1);
    slot_release(program, program->member, &totals);
    return rc;
}

/*
** The encoding is the number of rows, the states without their pointers, the text, and a checksum.
*/
int fold_encode(const Program *program, const Fold *fold, Bytes *out) {
    size_t start = out->count;
    uint8_t *at = bytes_room(out, MAX_VARINT + fold->size);
    if (!at)
        return SQLITE_NOMEM;
    at = put_varint(at, (uint64_t)fold->rows);
    bytes_end(out, put_slice(at, (Slice){fold->states, fold->size}));
    KeptValues values = kept_values(program, (uint8_t *)fold->states);
    size_t text_size = 0;
    for (const Value *value; (value = next_value(&values));) {
        if (!value_has_bytes(value))
            continue;
        size_t offset = (size_t)((const uint8_t *)&value->bytes - fold->states);
        memset(at + offset, 0, sizeof value->bytes);
        text_size += value->size;
    }
    TRY(bytes_append(out, (Slice){fold->text.items, text_size}));
    return checksum_append(out, start, program->plan.fold_name);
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
static bool decode(Program *program, Slice encoded, int64_t *rows) {
    if (!checksum_strip(&encoded, program->plan.fold_name))
        return false;
    Reader reader = reader_of(encoded);
    *rows = read_count(&reader);
    Slice states = read_slice(&reader, program->plan.fold.size);
    if (reader.bad)
        return false;
    put_slice(program->spare, states);
    KeptValues values = kept_values(program, program->spare);
    for (Value *value; (value = next_value(&values));)
        if (!attach_value(value, &reader))
            return false;
    return reader_done(&reader);
}

int fold_add_encoded(Program *program, Fold *fold, Slice encoded, char **error) {
    int64_t rows = 0;
    if (!decode(program, encoded, &rows) || fold->rows + rows >= ALL_ROWS)
        return fail(error, SQLITE_CORRUPT_VTAB, "stored partial aggregates are damaged");
    fold->rows += rows;
    layout_merge(&program->plan.fold, fold->states, program->spare);
    return own_text(program, fold);
}
