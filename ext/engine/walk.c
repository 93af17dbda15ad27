#include "engine/walk.h"

#include "base/hash.h"
#include "base/tuning.h"

static Position position_before(Position at) {
    return (Position){at.time, at.id - 1};
}

int walk_start(Job *job, Position from, Position to, bool backward) {
    Scan scan = {.from = backward ? position_before(to) : from,
                 .until = backward ? from.time : to.time,
                 .backward = backward,
                 .first_id = 1,
                 .last_id = job->strip->as_of};
    job->engine->rows_read++;
    return job->source->seek(job->source, &scan, job->error);
}

int walk_next(Job *job, Position from, Position to, const Row **out) {
    do {
        TRY(job->source->next(job->source, out, job->error));
        job->engine->rows_read++;
        if (*out && (position_less((*out)->at, from) || !position_less((*out)->at, to)))
            *out = NULL;
    } while (*out && !is_member(job->engine->question, *out));
    return job_worked(job, 1);
}

/* The digests that a source keeps are encoded folds. */
typedef struct {
    Digester digester;
    Job *job;
    Fold *fold;
} FoldDigester;

static int open_fold(FoldDigester *self) {
    return self->fold ? SQLITE_OK : fold_new(self->job->engine->program, &self->fold);
}

static int digest_row(Digester *digester, const Row *row, char **error) {
    FoldDigester *self = (FoldDigester *)digester;
    Engine *engine = self->job->engine;
    TRY(open_fold(self));
    TRY(job_worked(self->job, 1));
    if (!is_member(engine->question, row))
        return SQLITE_OK;
    return fold_add_row(engine->program, self->fold, row, error);
}

static int digest_digest(Digester *digester, Slice digest, char **error) {
    FoldDigester *self = (FoldDigester *)digester;
    TRY(open_fold(self));
    return fold_add_encoded(self->job->engine->program, self->fold, digest, error);
}

static int digest_finish(Digester *digester, Bytes *out) {
    FoldDigester *self = (FoldDigester *)digester;
    const Program *program = self->job->engine->program;
    TRY(open_fold(self));
    int rc = out ? fold_encode(program, self->fold, out) : SQLITE_OK;
    fold_clear(program, self->fold);
    return rc;
}

static FoldDigester fold_digester(Job *job) {
    const Question *question = job->engine->question;
    uint64_t name = program_fold_name(job->engine->program);
    if (question->shape == SHAPE_SESSIONS) { /* is_member() leaves some rows out */
        Wide lateness = question->gap + question->life.cutoff;
        name = hash_integer((uint64_t)lateness, hash_integer((uint64_t)(lateness >> 64), name));
    }
    return (FoldDigester){{name, digest_row, digest_digest, digest_finish}, job, NULL};
}

/* A pass over an interval, which adds what it passes to a fold if it has one. */
typedef struct {
    Job *job;
    Position from, to;
    bool backward;
    int64_t rows_left;
    Position last;
    Fold *fold;
} Pass;

static int pass_digest(Pass *pass, FoldDigester *digester, bool *passed) {
    Job *job = pass->job;
    Skip skip = {.digester = &digester->digester,
                 .bound = pass->backward ? pass->from : position_before(pass->to),
                 .most_rows = pass->rows_left};
    TRY(job->source->skip(job->source, &skip, job->error));
    *passed = skip.rows > 0;
    if (!*passed)
        return SQLITE_OK;
    pass->rows_left -= skip.rows;
    pass->last = skip.last;
    return pass->fold ? fold_add_encoded(job->engine->program, pass->fold, skip.digest, job->error)
                      : SQLITE_OK;
}

static int pass_rows(Pass *pass, FoldDigester *digester) {
    Job *job = pass->job;
    const Question *question = job->engine->question;
    /* A digest counts all of its rows, which will not do where only members are to be counted. */
    bool skips = job->source->skip && (pass->fold || question->shape != SHAPE_SESSIONS);
    TRY(walk_start(job, pass->from, pass->to, pass->backward));
    for (int64_t read = 0; pass->rows_left > 0; read++) {
        bool passed = false;
        if (skips && read >= UNDIGESTED_ROWS)
            TRY(pass_digest(pass, digester, &passed));
        if (passed)
            continue;
        const Row *row;
        TRY(walk_next(job, pass->from, pass->to, &row));
        if (!row)
            break;
        pass->rows_left--;
        pass->last = row->at;
        if (pass->fold)
            TRY(fold_add_row(job->engine->program, pass->fold, row, job->error));
    }
    return SQLITE_OK;
}

static int run_pass(Pass *pass) {
    FoldDigester digester = fold_digester(pass->job);
    int rc = pass_rows(pass, &digester);
    pass->job->source->pause(pass->job->source);
    fold_free(digester.fold);
    return rc;
}

int walk_fold(Job *job, Position from, Position to, Fold **out) {
    Pass pass = {.job = job, .from = from, .to = to, .rows_left = ALL_ROWS};
    *out = NULL;
    TRY(fold_new(job->engine->program, &pass.fold));
    int rc = run_pass(&pass);
    if (rc == SQLITE_OK && fold_rows(pass.fold) > 0)
        *out = pass.fold;
    else
        fold_free(pass.fold);
    return rc;
}

int walk_count(Job *job, Position from, Position to, bool backward, int64_t *rows, Position *last) {
    Pass pass = {job, from, to, backward, *rows, *last, NULL};
    TRY(run_pass(&pass));
    *rows = pass.rows_left;
    *last = pass.last;
    return SQLITE_OK;
}
