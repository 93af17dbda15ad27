/* Reads the argument of a built-in that is the same for a whole range, such as a half-life. */
#include "output/internal.h"

#include <math.h>

static bool mentions_member(const Compiler *compiler, Tokens expression) {
    for (int i = 0; i < expression.count; i++) {
        if (is_anchor_prefix(expression, i))
            i += 2;
        else if (cells_column(&compiler->plan->members, &expression.items[i]) != NO_COLUMN)
            return true;
    }
    return false;
}

static bool is_constant(const Compiler *compiler, Tokens expression) {
    return !mentions_member(compiler, expression) && !mentions_anchor(expression);
}

/* Text that reads as a number becomes that number. The bytes of other text go in the plan. */
static int parameter_evaluate(Compiler *compiler, Tokens expression, Value *out) {
    sqlite3_stmt *statement = NULL;
    bool row = false;
    *out = (Value){0};
    int rc = compiler_constant(compiler, expression, &statement);
    if (rc == SQLITE_OK)
        rc = sql_step(statement, &row, compiler->error);
    if (rc == SQLITE_OK && row)
        rc = value_from_sqlite(sqlite3_column_value(statement, 0), out);
    if (rc == SQLITE_OK &&
        !(out->type == VALUE_TEXT && number_parse(text_trim(value_text(out)), out)))
        rc = value_keep(out, &compiler->plan->arena);
    sqlite3_finalize(statement);
    return rc;
}

/* NaN if the expression is not a constant number, so that it fails every test. */
static int read_number(Compiler *compiler, Tokens expression, double *out) {
    Value value = {0};
    if (is_constant(compiler, expression))
        TRY(parameter_evaluate(compiler, expression, &value));
    *out = value_is_number(&value) ? value_double(&value) : NAN;
    return SQLITE_OK;
}

static int require(Compiler *compiler, bool holds, const char *rule, Tokens expression) {
    return holds ? SQLITE_OK
                 : fail(compiler->error, SQLITE_ERROR, "%s, not %.*s", rule,
                        TEXT_ARGS(tokens_text(expression)));
}

/* A percentage that depends on the anchor is checked for each result. */
static int read_percent(Compiler *compiler, Tokens expression, double *out) {
    if (mentions_member(compiler, expression))
        return fail(compiler->error, SQLITE_ERROR,
                    "percentile(): the percentage cannot depend on the range's rows");
    if (mentions_anchor(expression))
        return SQLITE_OK;
    TRY(read_number(compiler, expression, out));
    return require(compiler, is_percent(*out), PERCENT_RULE, expression);
}

static int read_span(Compiler *compiler, Tokens expression, double *out) {
    TRY(read_number(compiler, expression, out));
    return require(compiler, *out >= 1 && *out <= LONGEST_SPAN,
                   "ema(): the span must be a constant from 1 to 1e15, as in ema(x, 20)",
                   expression);
}

static int read_k(Compiler *compiler, Tokens expression, double *out) {
    TRY(read_number(compiler, expression, out));
    return require(compiler, *out >= 1 && *out == trunc(*out),
                   "top_k(): k must be a constant whole number from 1, as in top_k(x, 3)",
                   expression);
}

/* A duration such as 5 minutes is no SQL expression, but may stand unquoted as in an option. */
static bool is_written_out(Tokens expression) {
    if (expression.count == 1)
        return expression.items[0].kind == TOKEN_NUMBER || token_is(expression, 0, "unbounded");
    return expression.items[0].kind == TOKEN_NUMBER && expression.items[1].kind == TOKEN_WORD;
}

static int refuse_half_life(Compiler *compiler, const TimeScale *scale, Tokens expression) {
    return fail(compiler->error, SQLITE_ERROR,
                "ewma(): the half-life must be a constant, finite duration above 0, as in "
                "ewma(x, %s), not %.*s",
                scale->kind == SCALE_CALENDAR ? "'5 minutes'" : "300",
                TEXT_ARGS(tokens_text(expression)));
}

static int read_half_life(Compiler *compiler, Tokens expression, double *out) {
    const TimeScale *scale = &compiler->plan->members.def->scale;
    Value value = value_string(VALUE_TEXT, tokens_text(expression));
    if (!is_written_out(expression)) {
        if (!is_constant(compiler, expression))
            return refuse_half_life(compiler, scale, expression);
        TRY(parameter_evaluate(compiler, expression, &value));
    }
    Quoted digits = value_quote(&value);
    Text text = value.type == VALUE_TEXT ? value_text(&value) : text_of(digits.text);
    Wide steps = 0;
    const char *problem = time_scale_duration(scale, text, &steps);
    if (problem)
        return fail(compiler->error, SQLITE_ERROR, "ewma(): the half-life %.*s: %s",
                    TEXT_ARGS(tokens_text(expression)), problem);
    *out = fmin((double)steps, LONGEST_HALF_LIFE);
    return steps > 0 && !is_unbounded(steps) ? SQLITE_OK
                                             : refuse_half_life(compiler, scale, expression);
}

/* For numbers with no unit, the steps in 1. */
static double steps_per_second(const TimeScale *scale) {
    int64_t nanoseconds = time_scale_step(scale);
    return nanoseconds ? 1e9 / (double)nanoseconds : (double)time_scale_steps_per_number(scale);
}

int parameter_read(Compiler *compiler, const CallSyntax *syntax, Call *call) {
    Tokens last = call_argument(syntax, syntax->arg_count - 1);
    switch (call->builtin->parameter) {
    case PARAMETER_PERCENT:
        return read_percent(compiler, last, &call->parameter);
    case PARAMETER_K:
        return read_k(compiler, last, &call->parameter);
    case PARAMETER_SPAN:
        return read_span(compiler, last, &call->parameter);
    case PARAMETER_HALF_LIFE:
        return read_half_life(compiler, last, &call->parameter);
    case PARAMETER_SECOND:
        call->parameter = steps_per_second(&compiler->plan->members.def->scale);
        return SQLITE_OK;
    default:
        return SQLITE_OK;
    }
}
