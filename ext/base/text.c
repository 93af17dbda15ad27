#include "base/text.h"

bool text_same(Text a, Text b) {
    if (a.size != b.size)
        return false;
    for (size_t i = 0; i < a.size; i++)
        if (lower(a.data[i]) != lower(b.data[i]))
            return false;
    return true;
}

Text text_trim(Text text) {
    while (text.size && is_space(text.data[0]))
        text = (Text){text.data + 1, text.size - 1};
    while (text.size && is_space(text.data[text.size - 1]))
        text.size--;
    return text;
}

static Text without_mark(Text text, const char *mark) {
    size_t size = strlen(mark);
    if (text.size >= size && memcmp(text.data, mark, size) == 0)
        text = (Text){text.data + size, text.size - size};
    if (text.size >= size && memcmp(text.data + text.size - size, mark, size) == 0)
        text.size -= size;
    return text;
}

Text text_trim_cell(Text text) {
    for (;;) {
        text = text_trim(text);
        if (text.size == 0 || ((text.data[0] | text.data[text.size - 1]) & 0x80) == 0)
            return text;
        Text inner = without_mark(without_mark(text, "\xEF\xBB\xBF"), "\xC2\xA0");
        if (inner.size == text.size)
            return text;
        text = inner;
    }
}

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

size_t text_distance(Text a, Text b) {
    enum { LONGEST = 31 };
    if (a.size > LONGEST || b.size > LONGEST)
        return SIZE_MAX;
    size_t cost[LONGEST + 1][LONGEST + 1];
    for (size_t i = 0; i <= a.size; i++) {
        for (size_t j = 0; j <= b.size; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            char x = lower(a.data[i - 1]), y = lower(b.data[j - 1]);
            cost[i][j] =
                least(least(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + (x != y));
            if (i > 1 && j > 1 && x == lower(b.data[j - 2]) && y == lower(a.data[i - 2]))
                cost[i][j] = least(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a.size][b.size];
}
