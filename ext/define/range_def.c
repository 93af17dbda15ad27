#include "define/range_def.h"

#include "base/number.h"

/* On a count range, a side's time is a cap on its rows. */
static int parse_counted_side(const Definition *definition, const TimeScale *scale, Option time,
                              Option rows, Wide *cap, int64_t *count, char **error) {
    *count = 0;
    TRY(option_rows(definition, rows, count, error));
    if (*count == 0 && option_given(definition, time))
        return fail(error, SQLITE_ERROR, "%s caps a count range only on a side with rows; set %s",
                    option_name(time), option_name(rows));
    *cap = *count ? UNBOUNDED : 0;
    return option_duration(definition, time, scale, cap, error);
}

static int parse_count_range(const Definition *definition, const TimeScale *scale, RangeDef *range,
                             char **error) {
    if (option_given(definition, OPTION_BOUNDS))
        return fail(error, SQLITE_ERROR, "bounds applies to a time range, not a count range");
    TRY(parse_counted_side(definition, scale, OPTION_BEFORE, OPTION_ROWS_BEFORE, &range->before,
                           &range->rows_before, error));
    return parse_counted_side(definition, scale, OPTION_AFTER, OPTION_ROWS_AFTER, &range->after,
                              &range->rows_after, error);
}

static int parse_time_range(const Definition *definition, const TimeScale *scale, RangeDef *range,
                            char **error) {
    if (!option_given(definition, OPTION_BEFORE) && !option_given(definition, OPTION_AFTER))
        return fail(error, SQLITE_ERROR,
                    "the range needs a bound: set before, after, rows_before or rows_after");
    int bounds = 0;
    TRY(option_choice(definition, OPTION_BOUNDS, "[] | (] | [) | ()", &bounds, error));
    range->open_start = bounds & 1;
    range->open_end = bounds & 2;
    range->rows_before = range->rows_after = ALL_ROWS;
    TRY(option_duration(definition, OPTION_BEFORE, scale, &range->before, error));
    return option_duration(definition, OPTION_AFTER, scale, &range->after, error);
}

static int parse_members(const Definition *definition, const TimeScale *scale, RangeDef *range,
                         char **error) {
    range->counts_rows =
        option_given(definition, OPTION_ROWS_BEFORE) || option_given(definition, OPTION_ROWS_AFTER);
    TRY(range->counts_rows ? parse_count_range(definition, scale, range, error)
                           : parse_time_range(definition, scale, range, error));
    TRY(option_boolean(definition, OPTION_EXCLUDE_ANCHOR, &range->exclude_anchor, error));
    TRY(option_rows(definition, OPTION_OLDEST_ROWS, &range->oldest_rows, error));
    if (range->oldest_rows == 0)
        return option_fail(definition, OPTION_OLDEST_ROWS, "must be at least 1", error);
    return SQLITE_OK;
}

static int parse_keep(const Definition *definition, const TimeScale *scale, Wide *keep,
                      char **error) {
    Text text = text_trim(option_text(definition, OPTION_KEEP_RESULTS));
    Value number;
    if (text_is(text, "true") || text_is(text, "false")) {
        *keep = text_is(text, "true") ? UNBOUNDED : -UNBOUNDED;
        return SQLITE_OK;
    }
    if (number_parse(text, &number) && number.type == VALUE_INTEGER &&
        (number.integer == 0 || number.integer == 1))
        return option_fail(definition, OPTION_KEEP_RESULTS,
                           "is ambiguous; write true, false or a duration", error);
    return option_duration(definition, OPTION_KEEP_RESULTS, scale, keep, error);
}

static int check_closing(const RangeDef *range, Wide own_cutoff, char **error) {
    const char *needs = range->emit == EMIT_FINAL    ? "emit = final"
                        : !is_unbounded(range->keep) ? "keep_results"
                                                     : NULL;
    if (needs && is_unbounded(range->cutoff))
        return fail(error, SQLITE_ERROR,
                    "%s needs ranges to close: set a finite cutoff, or grace on the stream", needs);
    if (is_unbounded(range->after) && (needs || !is_unbounded(own_cutoff)))
        return fail(error, SQLITE_ERROR, "%s needs ranges to end: set a finite after",
                    needs ? needs : "cutoff");
    return SQLITE_OK;
}

int range_def_parse(const Definition *definition, const StreamDef *stream, RangeDef *out,
                    char **error) {
    const TimeScale *scale = &stream->scale;
    Wide cutoff = UNBOUNDED;
    int emit = EMIT_UPDATES;
    *out = (RangeDef){.oldest_rows = ALL_ROWS, .keep = UNBOUNDED};
    TRY(parse_members(definition, scale, out, error));
    TRY(option_duration(definition, OPTION_DELAY, scale, &out->delay, error));
    TRY(option_duration(definition, OPTION_CUTOFF, scale, &cutoff, error));
    TRY(parse_keep(definition, scale, &out->keep, error));
    TRY(option_choice(definition, OPTION_EMIT, "updates | once | final", &emit, error));
    out->cutoff = wide_min(cutoff, stream->grace);
    out->emit = (Emit)emit;
    return check_closing(out, cutoff, error);
}

Wide range_def_retention(const RangeDef *range, const StreamDef *stream) {
    Wide lateness = range->after + range->cutoff;
    if (range->emit == EMIT_ONCE)
        lateness = wide_min(stream->grace, lateness);
    return wide_min(stream->key_lag + range->before + wide_max(range->delay, lateness), UNBOUNDED);
}
