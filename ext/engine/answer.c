#include "engine/answer.h"

static size_t answer_room(const Outcome *outcome, int output_count) {
    if (!outcome)
        return sizeof(Answer);
    return sizeof(Answer) + (outcome->values ? values_room(outcome->values, (size_t)output_count)
                                             : outcome->message.size);
}

uint8_t *put_answer(uint8_t *out, const Outcome *outcome, int output_count, Packing packing) {
    Answer *answer = (Answer *)out;
    uint8_t *end = answer->bytes;
    if (outcome && outcome->values) {
        /* Without the NULLs at the end, equal outputs are equal bytes. */
        size_t count = (size_t)output_count;
        while (count && !value_present(&outcome->values[count - 1]))
            count--;
        end = put_packed_values(end, outcome->values, count, packing);
    } else if (outcome) {
        end =
            put_slice(end, (Slice){(const uint8_t *)outcome->message.data, outcome->message.size});
    }
    answer->size = (uint32_t)(end - answer->bytes);
    answer->flags = outcome_flags(outcome);
    return end;
}

const Answer *answer_make(const Outcome *outcome, int output_count, Packing packing, Arena *arena) {
    uint8_t *start = arena_room(arena, answer_room(outcome, output_count));
    if (start)
        arena_end(arena, put_answer(start, outcome, output_count, packing));
    return (const Answer *)start;
}
