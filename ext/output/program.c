#include "output/program.h"

void program_pause(Program *program) {
    sqlite3_reset(program->plan.inputs);
    sqlite3_reset(program->plan.outer);
}

void program_free(Program *program) {
    sqlite3_finalize(program->poll);
    plan_free(&program->plan);
    array_free(&program->feed.columns);
    array_free(&program->outer_feed.columns);
    array_free(&program->anchor_record);
    array_free(&program->fold_text);
    arena_free(&program->scratch);
    *program = (Program){0};
}
