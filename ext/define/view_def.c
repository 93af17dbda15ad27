#include "define/view_def.h"

#include "base/limits.h"

static int parse_output(Tokens item, Arena *arena, Output *out, char **error) {
    int as = tokens_find(item, "AS");
    Text text = tokens_text(item);
    out->expression = tokens_slice(item, 0, as);
    if (as == item.count) {
        out->name = arena_text(arena, text.data, text.size);
        return out->name ? SQLITE_OK : SQLITE_NOMEM;
    }
    if (as == 0 || as != item.count - 2 || !token_is_name(item, as + 1))
        return fail(error, SQLITE_ERROR, "%.*s: an output reads like expression AS name",
                    TEXT_ARGS(text));
    out->name = item.items[as + 1].value.data;
    return SQLITE_OK;
}

static int refuse_duplicate(const char *name, char **error) {
    return fail(error, SQLITE_ERROR, "duplicate column name: %s; give the output another with AS",
                name);
}

int outputs_parse(const Tokens *items, int count, Arena *arena, Outputs *out, char **error) {
    if (count == 0)
        return fail(error, SQLITE_ERROR, "at least one output is required, such as count(*)");
    if (count > MAX_OUTPUTS)
        return fail(error, SQLITE_ERROR, "too many outputs: the limit is %d", MAX_OUTPUTS);
    out->items = arena_object(arena, sizeof(Output) * (size_t)count);
    if (!out->items)
        return SQLITE_NOMEM;
    for (out->count = 0; out->count < count; out->count++) {
        Output *output = &out->items[out->count];
        TRY(parse_output(items[out->count], arena, output, error));
        for (const Output *other = out->items; other < output; other++)
            if (sqlite3_stricmp(other->name, output->name) == 0 &&
                !text_same(tokens_text(other->expression), tokens_text(output->expression)))
                return refuse_duplicate(output->name, error);
    }
    return SQLITE_OK;
}

bool table_name_parse(Tokens tokens, TableName *out) {
    bool qualified = tokens.count == 3 && token_is(tokens, 1, ".") && token_is_name(tokens, 2);
    if (!token_is_name(tokens, 0) || (tokens.count != 1 && !qualified))
        return false;
    out->schema = qualified ? tokens.items[0].value.data : NULL;
    out->name = tokens.items[tokens.count - 1].value.data;
    return true;
}

int view_def_parse(Text text, ViewDef *out, char **error) {
    *out = (ViewDef){0};
    Definition *definition = &out->definition;
    TRY(definition_parse(text, IN_VIEW, &out->arena, definition, error));
    if (definition->item_count == 0 || !table_name_parse(definition->items[0], &out->stream))
        return fail(error, SQLITE_ERROR, "the first argument of range_view must name a stream");
    if (option_given(definition, OPTION_SINK) &&
        !table_name_parse(definition->options[OPTION_SINK], &out->sink))
        return option_fail(definition, OPTION_SINK, "expected the name of a table", error);
    return SQLITE_OK;
}

static int check_names(const Outputs *outputs, const StreamDef *stream, char **error) {
    for (int i = 0; i < outputs->count; i++) {
        const char *name = outputs->items[i].name;
        int rc = column_check_name(name, error);
        if (rc != SQLITE_OK)
            return *error ? fail(error, rc, "%s; give the output another with AS", *error) : rc;
        bool taken = columns_find(stream->columns, stream->shown_count, text_of(name)) != NO_COLUMN;
        for (int j = 0; j < i && !taken; j++)
            taken = sqlite3_stricmp(outputs->items[j].name, name) == 0;
        if (taken)
            return refuse_duplicate(name, error);
    }
    return SQLITE_OK;
}

int view_def_resolve(ViewDef *view, const StreamDef *stream, char **error) {
    const Definition *definition = &view->definition;
    TRY(outputs_parse(definition->items + 1, definition->item_count - 1, &view->arena,
                      &view->outputs, error));
    TRY(check_names(&view->outputs, stream, error));
    return range_def_parse(definition, stream, &view->range, error);
}

void view_def_free(ViewDef *view) {
    arena_free(&view->arena);
    *view = (ViewDef){0};
}
