/* An outcome that has been computed, in the form in which it is stored and outlives its program. */
#pragma once

#include "output/evaluate.h"
#include "store/result.h"

typedef struct __attribute__((packed)) {
    uint32_t size;
    uint8_t flags;   /* RESULT_ERROR, RESULT_EXPIRED or neither */
    uint8_t bytes[]; /* the outputs; or with RESULT_ERROR, the message */
} Answer;

/* Here and below, a NULL outcome is that of a range which has expired. */
static inline uint8_t outcome_flags(const Outcome *outcome) {
    return !outcome ? RESULT_EXPIRED : outcome->values ? 0 : RESULT_ERROR;
}

/* In the arena, or NULL if memory ran out. */
const Answer *answer_make(const Outcome *outcome, int output_count, Packing packing, Arena *arena);

/* The same in two steps: the room that it may need, and then writing it there. */
size_t answer_room(const Outcome *outcome, int output_count);
uint8_t *put_answer(uint8_t *out, const Outcome *outcome, int output_count, Packing packing);

static inline Slice answer_outputs(const Answer *answer) {
    return (Slice){answer->bytes, answer->flags ? 0 : answer->size};
}

static inline Slice answer_message(const Answer *answer) {
    return (Slice){answer->bytes, answer->flags & RESULT_ERROR ? answer->size : 0};
}
