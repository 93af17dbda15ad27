/* A stream's checked definition. */
#pragma once

#include "define/column.h"
#include "define/option.h"

enum { NO_COLUMN = -1 };

/* The options that range_alter can change. */
typedef struct {
    Wide retention;
    Wide max_future;
    bool refuse_drops; /* on_drop = error */
    int64_t keep_dropped;
} Settings;

typedef struct {
    Arena arena;

    /*
    ** In the order of a stored record: the key, the time, the unique columns, then the others. The
    ** first `shown_count` also stand in every view.
    */
    Column *columns;
    int *declared; /* indexes into `columns`, in the order of the definition */
    int column_count, key_count, shown_count;
    int time;
    int implied; /* an INTEGER time is the entry's own, so a record leaves it out; or NO_COLUMN */
    int *unique; /* indexes into `columns` */
    int unique_count;

    const char *source; /* the table that it follows, as that was first called; or NULL */
    TimeScale scale;
    Wide grace, key_lag;
    bool batched;   /* batch = transaction */
    bool in_memory; /* buffer = memory */
    bool requires;  /* some column is required */
    Settings settings;
} StreamDef;

/* Reads the arguments of range_stream. Call stream_def_free() even if this fails. */
int stream_def_parse(Text text, StreamDef *out, char **error);

/* Applies the options to columns that come from elsewhere. `def->arena` may be in use already. */
int stream_def_build(StreamDef *def, const Definition *definition, const Column *columns, int count,
                     char **error);

void stream_def_free(StreamDef *def);

/*
** The same columns in the stored order of another key, which is written `a`, `(a, b)` or `()`. The
** result lives in the arena and needs no freeing. It shares names and other texts with `def`.
*/
int stream_def_rekey(const StreamDef *def, Tokens key, Arena *arena, StreamDef *out, char **error);

/* The same, with the key of another definition of the stream. */
int stream_def_rekey_like(const StreamDef *def, const StreamDef *keyed, Arena *arena,
                          StreamDef *out);

/* True if two definitions of one stream have the same key, and so store their records alike. */
bool stream_def_same_key(const StreamDef *a, const StreamDef *b);

/* The index of the column with this name, or NO_COLUMN. */
int columns_find(const Column *columns, int count, Text name);

/* Changes the settings that the definition gives. */
int settings_parse(const Definition *definition, const TimeScale *scale, Settings *settings,
                   char **error);
