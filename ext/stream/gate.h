/*
** Judges a row by the clocks, and stamps it. Both a stream and a table that a query reads as if it
** were one take their rows through here.
*/
#pragma once

#include "stream/admit.h"
#include "stream/key_clock.h"

typedef struct {
    Head *head;
    KeyClocks *clocks;
    Buffer *buffer; /* NULL where `clocks` has had every row */
} Gate;

/* What is to become of a row. */
typedef struct {
    Drop drop;
    int column; /* at fault */
    Key key;
    int64_t clock;       /* that it was judged by */
    KeyClock *key_clock; /* with a key_lag */
} Verdict;

/* The candidate has been read and encoded. Duplicates are for the caller to find. */
static inline int gate_judge(Gate gate, const Candidate *candidate, Verdict *out, char **error) {
    const StreamDef *def = candidate->def;
    *out = (Verdict){.key = candidate_key(candidate), .clock = gate.head->clock};
    out->drop = candidate_nulls(candidate, &out->column);
    if (out->drop != DROP_NONE)
        return SQLITE_OK;
    if (RARELY(def->key_lag)) {
        TRY(clocks_load(gate.clocks, def, gate.buffer, out->key, &out->key_clock, error));
        out->clock = key_clock_read(out->key_clock, def, gate.head);
    }
    out->column = def->time;
    out->drop = candidate->time < out->clock - def->grace ? DROP_LATE
                : candidate->time < gate.head->line       ? DROP_EXPIRED
                                                          : DROP_NONE;
    return SQLITE_OK;
}

/* The fields of the row's entry, under the next rowid. */
static inline Row gate_stamp(Gate gate, const Candidate *candidate, const Verdict *verdict) {
    return (Row){.at = {candidate->time, gate.head->last_id + 1},
                 .stamp = {verdict->clock, gate.head->sealed, gate.head->flushed},
                 .hash = verdict->key.hash,
                 .key_size = (uint32_t)candidate->key_size};
}

/* Call once that entry is stored. It uses up the rowid, and counts the row unless it is dropped. */
static inline void gate_count(Gate gate, const Candidate *candidate, const Verdict *verdict) {
    Head *head = gate.head;
    int64_t time = candidate->time;
    head->last_id++;
    if (verdict->drop != DROP_NONE)
        return;
    if (verdict->key_clock)
        key_clock_note(verdict->key_clock, head, time);
    head->accepted++;
    head->least = time < head->least ? time : head->least;
    head->greatest = time > head->greatest ? time : head->greatest;
}

/* Moves the clock up to the rows of the batch. */
static inline void head_end_batch(Head *head) {
    head->sealed = head->last_id;
    head->has_clock |= head->accepted > 0;
    head->clock = head->greatest > head->clock ? head->greatest : head->clock;
}
