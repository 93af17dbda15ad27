/* An extension that adds rms(x), the root mean square, so that a mergeable hook can be timed. */
#include "rangeover.h"

#include <math.h>

typedef struct {
    sqlite3_int64 count;
    double squares;
} Rms;

static void rms_add(void *user_data, void *state, int arg_count, const rangeover_value *args) {
    (void)user_data;
    (void)arg_count;
    if (args[0].type != SQLITE_INTEGER && args[0].type != SQLITE_FLOAT)
        return;
    Rms *rms = state;
    rms->count++;
    rms->squares += args[0].real * args[0].real;
}

static void rms_merge(void *user_data, void *state, const void *later) {
    (void)user_data;
    Rms *rms = state;
    const Rms *other = later;
    rms->count += other->count;
    rms->squares += other->squares;
}

static void rms_result(void *user_data, const void *state, rangeover_result *result) {
    (void)user_data;
    const Rms *rms = state;
    if (rms->count > 0)
        rangeover_result_double(result, sqrt(rms->squares / (double)rms->count));
}

RANGEOVER_API int sqlite3_rms_init(sqlite3 *db, char **error, const sqlite3_api_routines *api) {
    (void)error;
    (void)api;
    const rangeover_mergeable_aggregate rms = {
        .version = RANGEOVER_STRUCT_VERSION,
        .name = "rms",
        .arg_count = 1,
        .flags = SQLITE_INNOCUOUS,
        .state_size = sizeof(Rms),
        .add = rms_add,
        .merge = rms_merge,
        .result = rms_result,
    };
    return rangeover_create_mergeable_aggregate(db, &rms);
}
