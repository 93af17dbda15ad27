#include "base/json.h"

#include "base/number.h"

#include <math.h>

static void append_string(sqlite3_str *out, Text text) {
    static const char SPECIAL[] = "\"\\\b\f\n\r\t", ESCAPE[] = "\"\\bfnrt";
    sqlite3_str_appendchar(out, 1, '"');
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        const char *special = c ? strchr(SPECIAL, c) : NULL;
        if (special)
            sqlite3_str_appendf(out, "\\%c", ESCAPE[special - SPECIAL]);
        else if ((unsigned char)c < 0x20)
            sqlite3_str_appendf(out, "\\u%04x", c);
        else
            sqlite3_str_appendchar(out, 1, c);
    }
    sqlite3_str_appendchar(out, 1, '"');
}

/* With the fewest digits that read back as the same number. */
static void append_real(sqlite3_str *out, double real) {
    if (isinf(real)) {
        sqlite3_str_appendall(out, real < 0 ? "-9.0e+999" : "9.0e+999");
        return;
    }
    char digits[48];
    for (int precision = 15; precision <= 20; precision++) {
        Value back;
        sqlite3_snprintf(sizeof digits, digits, "%!.*g", precision, real);
        if (number_parse(text_of(digits), &back) && value_double(&back) == real)
            break;
    }
    sqlite3_str_appendall(out, digits);
}

static void append_blob(sqlite3_str *out, const Value *value) {
    sqlite3_str_appendall(out, "\"x'");
    for (uint32_t i = 0; i < value->size; i++)
        sqlite3_str_appendf(out, "%02x", value->bytes[i]);
    sqlite3_str_appendall(out, "'\"");
}

void json_append(sqlite3_str *out, const Value *value) {
    if (value->type == VALUE_INTEGER)
        sqlite3_str_appendf(out, "%lld", (sqlite3_int64)value->integer);
    else if (value->type == VALUE_REAL)
        append_real(out, value->real);
    else if (value->type == VALUE_TEXT && value->json)
        sqlite3_str_append(out, (const char *)value->bytes, (int)value->size);
    else if (value->type == VALUE_TEXT)
        append_string(out, value_text(value));
    else if (value->type == VALUE_BLOB)
        append_blob(out, value);
    else
        sqlite3_str_appendall(out, "null");
}

void json_append_member(sqlite3_str *out, size_t index, const char *name, const Value *value) {
    if (index > 0)
        sqlite3_str_appendchar(out, 1, ',');
    append_string(out, text_of(name));
    sqlite3_str_appendchar(out, 1, ':');
    json_append(out, value);
}

int json_result(sqlite3_context *context, sqlite3_str *json) {
    int rc = sqlite3_str_errcode(json);
    if (rc == SQLITE_OK) {
        Text text = {sqlite3_str_value(json), (size_t)sqlite3_str_length(json)};
        Value value = value_string(VALUE_TEXT, text);
        value.json = true;
        value_result(context, &value);
    }
    sqlite3_free(sqlite3_str_finish(json));
    return rc;
}
