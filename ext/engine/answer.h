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

/* The most bytes that an answer takes if none of its outputs is a text or a blob. */
static inline size_t plain_answer_room(size_t output_count) {
    return sizeof(Answer) + output_count * value_room(&(Value){0});
}

/* Writes one where there is known to be room, and returns its end. */
uint8_t *put_answer(uint8_t *out, const Outcome *outcome, int output_count, Packing packing);

static inline Slice answer_outputs(const Answer *answer) {
    return (Slice){answer->bytes, answer->flags ? 0 : answer->size};
}

static inline Slice answer_message(const Answer *answer) {
    return (Slice){answer->bytes, answer->flags & RESULT_ERROR ? answer->size : 0};
}
