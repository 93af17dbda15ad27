/* Values written as JSON. */
#pragma once

#include "base/value.h"

/* JSON has no blobs, so one is written as the string "x'00ff'". */
void json_append(sqlite3_str *out, const Value *value);

/* Writes a member of an object, after a comma unless it is the first. */
void json_append_member(sqlite3_str *out, size_t index, const char *name, const Value *value);

/* Makes the text a function's or a column's result, and frees it. */
int json_result(sqlite3_context *context, sqlite3_str *json);
