#include "base/sqlite.h"

#include "output/hook.h"

_Static_assert(MAX_ARGS == RANGEOVER_MAX_ARGS, "a term holds all of a hook's arguments");

const Hook *hook_find(const Hook *hooks, Text name, int arg_count) {
    for (const Hook *hook = hooks; hook; hook = hook->next)
        if (text_is(name, hook->name) &&
            (hook->arg_count < 0 || arg_count < 0 || hook->arg_count == arg_count))
            return hook;
    return NULL;
}

static rangeover_value exported(const Value *value) {
    switch (value->type) {
    case VALUE_INTEGER:
        return (rangeover_value){
            .type = SQLITE_INTEGER, .integer = value->integer, .real = (double)value->integer};
    case VALUE_REAL:
        return (rangeover_value){.type = SQLITE_FLOAT, .real = value->real};
    case VALUE_TEXT:
    case VALUE_BLOB:
        return (rangeover_value){.type = value->type == VALUE_TEXT ? SQLITE_TEXT : SQLITE_BLOB,
                                 .size = (int)value->size,
                                 .bytes = value->bytes};
    default:
        return (rangeover_value){.type = SQLITE_NULL};
    }
}

void hook_export(const Value *values, int count, rangeover_value *out) {
    for (int i = 0; i < count; i++)
        out[i] = exported(&values[i]);
}

static void hook_add(const Term *term, void *state, const Value *row) {
    const Hook *hook = term->context;
    rangeover_value args[MAX_ARGS];
    for (int i = 0; i < term->arg_count; i++)
        args[i] = exported(term_arg(term, row, i));
    hook->mergeable.add(hook->user_data, state, term->arg_count, args);
}

static void hook_merge(const Term *term, void *state, const void *later) {
    const Hook *hook = term->context;
    hook->mergeable.merge(hook->user_data, state, later);
}

DEFINE_MONOID(HOOK_MONOID, 0, hook_add, hook_merge);

static bool has_failed(const rangeover_result *result) {
    return result->rc != SQLITE_OK || result->value.type == VALUE_ERROR;
}

static void set_result(rangeover_result *result, Value value) {
    if (!result || has_failed(result))
        return;
    result->rc = value_keep(&value, result->arena);
    result->value = result->rc == SQLITE_OK ? value : (Value){0};
}

void rangeover_result_int64(rangeover_result *result, sqlite3_int64 value) {
    set_result(result, value_integer(value));
}

void rangeover_result_double(rangeover_result *result, double value) {
    set_result(result, value_real(value));
}

void rangeover_result_error(rangeover_result *result, const char *message) {
    set_result(result, value_string(VALUE_ERROR, text_of(message ? message : "the hook failed")));
}

void rangeover_result_nomem(rangeover_result *result) {
    if (result)
        result->rc = SQLITE_NOMEM;
}

void rangeover_result_value(rangeover_result *result, const rangeover_value *value) {
    int type = value ? value->type : SQLITE_NULL;
    bool string = type == SQLITE_TEXT || type == SQLITE_BLOB;
    if (type == SQLITE_NULL)
        set_result(result, (Value){0});
    else if (type == SQLITE_INTEGER)
        rangeover_result_int64(result, value->integer);
    else if (type == SQLITE_FLOAT)
        rangeover_result_double(result, value->real);
    else if (string && (value->size == 0 || (value->size > 0 && value->bytes)))
        set_result(result, value_string(type == SQLITE_TEXT ? VALUE_TEXT : VALUE_BLOB,
                                        (Text){value->bytes, (size_t)value->size}));
    else
        rangeover_result_error(result, "the hook's result is not a valid value");
}

int rangeover_next(rangeover_cursor *cursor, const rangeover_row **row) {
    if (!cursor || !row)
        return SQLITE_MISUSE;
    *row = NULL;
    rangeover_result *result = cursor->result;
    if (cursor->done) {
        rangeover_result_error(result, "a range can be read only once: there is no second pass");
        return SQLITE_MISUSE;
    }
    Value args[MAX_ARGS];
    if (!has_failed(result) && cursor->step(cursor, args)) {
        hook_export(args, cursor->row.arg_count, cursor->args);
        cursor->row.args = cursor->args;
        *row = &cursor->row;
        return SQLITE_ROW;
    }
    cursor->done = true;
    if (!has_failed(result))
        return SQLITE_DONE;
    return result->rc != SQLITE_OK ? result->rc : SQLITE_ERROR;
}
