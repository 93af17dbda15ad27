#include "query/table_findings.h"

int findings_start(TableFindings *findings, size_t count, int output_count) {
    TRY(array_reserve(&findings->answers, count + 1));
    memset((void *)findings->answers.items, 0, count * sizeof(const Answer *));
    findings->answers.count = count;
    findings->output_count = output_count;
    return SQLITE_OK;
}

int findings_put(TableFindings *findings, Entry anchor, Drop drop, Status status,
                 const Outcome *outcome) {
    size_t room = answer_room(outcome, findings->output_count) + 2 + 2 * (size_t)MAX_VARINT +
                  anchor.body.size;
    uint8_t *start = arena_bytes(&findings->arena, room);
    if (!start)
        return SQLITE_NOMEM;
    uint8_t *at = put_answer(start, outcome, findings->output_count, PACK_QUICKLY);
    *at++ = (uint8_t)status;
    *at++ = (uint8_t)drop;
    at = put_slice(put_varint(put_signed(at, anchor.at.time), anchor.body.size), anchor.body);
    arena_unwind(&findings->arena, room - (size_t)(at - start));
    findings->answers.items[anchor.at.id - 1] = (const Answer *)start;
    return SQLITE_OK;
}

Entry findings_anchor(const TableFindings *findings, size_t index) {
    const Answer *answer = findings->answers.items[index];
    Reader header = reader_of((Slice){answer->bytes + answer->size + 2, 2 * (size_t)MAX_VARINT});
    Position at = {read_signed(&header), (int64_t)index + 1};
    size_t size = read_varint(&header);
    return (Entry){at, {header.at, size}};
}

void findings_free(TableFindings *findings) {
    array_free(&findings->answers);
    arena_free(&findings->arena);
}
