/*
** Turns the text of a definition into checked structures. Nothing here runs SQL.
**
** Text is cut into Tokens, which are sorted into a Definition: its `name = value` options, and its
** other items. From that comes one of two things:
**
** - a StreamDef: a stream's columns and clock, and the layout of the records that hold its rows;
** - a Question: what a view, range_over or range_at asks of a stream. A ViewDef adds the names of
**   the tables that a view reads and writes.
**
** Whatever is parsed lives in an arena, and points into the tokens that it came from. Outputs stay
** tokens here; output/ compiles them.
**
** A stored definition is parsed again whenever it is opened. So text that was once accepted must go
** on being accepted, with the same meaning.
**
** A StreamDef numbers its columns in stored order, which is not the order in which they were
** declared. Column.position and StreamDef.declared lead from each to the other.
*/
#pragma once

#include "row/row.h"
#include "time/time.h"

/* ---- Tokens ---------------------------------------------------------------------------------- */

/* SQL text cut into tokens, by SQLite's rules except that 10m is one token. */

typedef enum {
    TOKEN_WORD,
    TOKEN_QUOTED, /* "name", `name` or [name] */
    TOKEN_STRING,
    TOKEN_BLOB,
    TOKEN_NUMBER, /* a digit, and any letters that follow it */
    TOKEN_SYMBOL,
} TokenKind;

typedef struct {
    TokenKind kind;
    int span;   /* for "(", how many tokens later its ")" comes; else 0 */
    Text text;  /* as written */
    Text value; /* without quotes; terminated */
} Token;

/* Consecutive tokens, with balanced parentheses. */
typedef struct {
    const Token *items;
    int count;
} Tokens;

/* The tokens live in the arena, and point into `text`. */
int tokenize(Text text, Arena *arena, Tokens *out, char **error);

/* The next token of `text`, which is moved past it. False at the end or at an unclosed quote. */
bool token_scan(Text *text, TokenKind *kind, Text *token);

static inline Tokens tokens_slice(Tokens tokens, int start, int end) {
    return (Tokens){tokens.items + start, end - start};
}

/* What the "(" at this index encloses. */
static inline Tokens tokens_inside(Tokens tokens, int open) {
    return tokens_slice(tokens, open + 1, open + tokens.items[open].span);
}

/* True if there is a token at the index, and it is this keyword or symbol. */
bool token_is(Tokens tokens, int index, const char *word);

/* True if a list of words, with a space between each two, has this one in any letter case. */
bool word_among(Text word, const char *list);
bool token_among(Tokens tokens, int index, const char *list);

/* True if there is a token at the index, and it is a word or is in quotes of any kind. */
bool token_is_name(Tokens tokens, int index);

/* The index of the first such keyword or symbol outside parentheses, or the count. */
int tokens_find(Tokens tokens, const char *word);

/* Takes the tokens up to the next comma outside parentheses, and that comma. */
Tokens tokens_take_item(Tokens *list);

/* The text from the first token to the last, as written. */
Text tokens_text(Tokens tokens);

/* ---- Function calls in an output ------------------------------------------------------------- */

typedef struct {
    Tokens whole; /* with its FILTER and OVER */
    Text name;
    bool distinct, ordered;
    Tokens args; /* empty for (*) */
    int arg_count;
    Tokens filter; /* the condition, if there is one */
    bool has_over;
    Tokens over; /* what the parentheses after OVER enclose */
} CallSyntax;

/* True if a name and a "(" start at the index. Keywords such as CAST and IN pass too. */
bool call_starts_at(Tokens tokens, int index);

/* Reads the call that starts at the index. */
int call_parse(Tokens tokens, int index, CallSyntax *out, char **error);

Tokens call_argument(const CallSyntax *call, int index);

/* The name and the arguments, without FILTER and OVER. */
Text call_text(const CallSyntax *call);

/* True if `anchor.` starts at the index. */
bool is_anchor_prefix(Tokens tokens, int index);

bool mentions_anchor(Tokens tokens);

/* ---- Options --------------------------------------------------------------------------------- */

/* The options of a range stand together, its four bounds first, and so do those of a grid. */
typedef enum {
    OPTION_TIME,
    OPTION_KEY,
    OPTION_UNIT,
    OPTION_TIME_FORMAT,
    OPTION_TIME_ZONE,
    OPTION_REPEATED_HOUR,
    OPTION_NULLS,
    OPTION_DECIMAL,
    OPTION_GRACE,
    OPTION_KEY_LAG,
    OPTION_REQUIRE,
    OPTION_BATCH,
    OPTION_UNIQUE,
    OPTION_BUFFER,
    OPTION_SOURCE,
    OPTION_FOLLOW,
    OPTION_RETENTION,
    OPTION_MAX_FUTURE,
    OPTION_ON_DROP,
    OPTION_KEEP_DROPPED,
    OPTION_BEFORE,
    OPTION_AFTER,
    OPTION_ROWS_BEFORE,
    OPTION_ROWS_AFTER,
    OPTION_BOUNDS,
    OPTION_EXCLUDE_ANCHOR,
    OPTION_OLDEST_ROWS,
    OPTION_EVERY,
    OPTION_SIZE,
    OPTION_ORIGIN,
    OPTION_FILL,
    OPTION_GAP,
    OPTION_FROM,
    OPTION_DELAY,
    OPTION_CUTOFF,
    OPTION_KEEP_RESULTS,
    OPTION_EMIT,
    OPTION_SINK,
    OPTION_SINK_ORDER,
    OPTION_FLUSH,
    OPTION_WHERE, /* these two are written with no = */
    OPTION_HAVING,
    OPTION_COUNT
} Option;

/* Where a definition is written, which decides the options that it may have. */
typedef enum {
    IN_STREAM,
    IN_ALTER,
    IN_ALTER_VIEW,
    IN_VIEW,
    IN_OVER_STREAM,
    IN_OVER_TABLE,
    IN_AT,
    IN_AT_TABLE,
    IN_OUTPUTS,
    IN_OVER_CLAUSE,
} Place;

/* A number of rows with no end. Adding a few cannot overflow. */
#define ALL_ROWS ((int64_t)1 << 60)

typedef struct {
    Tokens options[OPTION_COUNT]; /* each value; empty if not given */
    Tokens *items;                /* the rest: columns or outputs */
    int item_count;
    bool stored; /* it is in a database already, so it keeps the meaning that it had when made */
    bool hours_elapse; /* it was made before short windows followed the local clock */
    Wide least_after;  /* that of an output which was dropped, by which results still close */
} Definition;

/* Everything in `out` lives in the arena, with a copy of the text. */
int definition_parse(Text text, Place place, Arena *arena, Definition *out, char **error);

/* Writes its items and then its options, in a form that gives them back when it is parsed. */
void definition_write(const Definition *definition, sqlite3_str *out);

const char *option_name(Option option);

static inline bool option_given(const Definition *definition, Option option) {
    return definition->options[option].count > 0;
}

/* Fails with "name = value: problem". */
int option_fail(const Definition *definition, Option option, const char *problem, char **error);

/* A table's name as a definition gives it. */
typedef struct {
    const char *schema; /* or NULL */
    const char *name;
} TableName;

/* False unless the tokens are `name` or `schema.name`. */
bool table_name_parse(Tokens tokens, TableName *out);

/* These two leave *out alone if the option is not given. */
int option_boolean(const Definition *definition, Option option, bool *out, char **error);
int option_table(const Definition *definition, Option option, TableName *out, char **error);

/* ---- Columns --------------------------------------------------------------------------------- */

/* The option `nulls`: more ways in which a numeric column's cells say that there is no value. */
typedef struct {
    Value *items; /* numbers, and trimmed texts that are not numbers */
    int count;
} Nulls;

/* Sets NULL if the option is not given. The result lives in the arena. */
int nulls_parse(const Definition *definition, Arena *arena, const Nulls **out, char **error);

/* Numbers match by value, however they are written. Texts match trimmed, in any letter case. */
bool nulls_match(const Nulls *nulls, Value value);

/* The option `decimal`: '.', ',', or 0 if it is not given. */
int decimal_parse(const Definition *definition, char *out, char **error);

/* As number_parse(), for a number like 1,234.5 or 1 234,5 that has this decimal mark. */
bool number_parse_marked(Text text, char decimal, Value *out);

typedef enum {
    AFFINITY_BLOB,
    AFFINITY_TEXT,
    AFFINITY_NUMERIC,
    /* The numeric columns, in which text must be a number or stand for none. */
    AFFINITY_INTEGER,
    AFFINITY_REAL,
} Affinity;

typedef struct {
    const char *name;
    const char *type;
    Affinity affinity;
    Collation collation;
    bool not_null;
    bool required;      /* a row with NULL here is dropped */
    char decimal;       /* the mark in numbers whose thousands may be separated; or 0 */
    bool inferred;      /* its cells gave its type, so one that belies that is refused */
    int position;       /* among the columns as declared */
    Tokens fallback;    /* DEFAULT; empty if there is none */
    const Nulls *nulls; /* or NULL */
    TimeHint time_hint;
} Column;

/* By SQLite's rules. */
Affinity affinity_of(const char *type);

/* Reads `name [type] [constraints]`. */
int column_parse(Tokens item, Arena *arena, Column *out, char **error);

/* Checks a column's name against the rules for streams and views. */
int column_check_name(const char *name, char **error);

/* Writes the column as CREATE TABLE would, under this name. A later COLLATE overrides its own. */
void column_declare(sqlite3_str *sql, const char *name, const Column *column);

/*
** Applies the affinity and `nulls`. The result may point into `source`. Text that does not belong
** fails with SQLITE_CONSTRAINT, and is then left in *out as it came.
*/
int column_convert(const Column *column, sqlite3_value *source, Value *out, char **error);

/* True if the column would hold NULL for this value. */
bool column_reads_null(const Column *column, sqlite3_value *source);

/* ---- Streams' definitions -------------------------------------------------------------------- */

enum { NO_COLUMN = -1 };

/* The options that range_alter can change. */
typedef struct {
    Wide retention;
    Wide max_future;
    bool allows_local; /* a time whose zone is only guessed may be a day ahead regardless */
    bool refuse_drops; /* on_drop = error */
    int64_t keep_dropped;
} Settings;

/* The option `buffer`. Its default depends on the database. */
typedef enum { BUFFER_IN_FILE, BUFFER_IN_MEMORY, BUFFER_BY_DEFAULT } BufferChoice;

typedef struct {
    Arena arena;

    /*
    ** In the order of a stored record: the key, the time, the unique columns, then the others. The
    ** first `shown_count` also stand in every view.
    */
    Column *columns;
    int *declared; /* indexes into `columns`, in the order of the definition */
    int column_count, key_count, shown_count;
    int time;        /* the index of the time column */
    int implied;     /* the same if it is stored only as the entry's time; or NO_COLUMN */
    bool split_time; /* time = (day, clock), */
    int clock;       /* and this is the index of the second */
    int *unique;     /* indexes into `columns` */
    int unique_count;

    const char *source; /* the table that it follows, as that was first called; or NULL */
    bool deferred;      /* follow = deferred */
    TimeScale scale;
    StoredZone *zone; /* holds the scale's zone, in a definition that is shared; or NULL */
    Wide grace, key_lag;
    BufferChoice buffer;
    bool batched;  /* batch = transaction */
    bool requires; /* some column is required */
    Settings settings;

    /* For the results of a view, when they are described as a stream. */
    const struct Question *results_of;
    bool has_bounds; /* the columns that show have a window's, and end with _time and _end */
} StreamDef;

/* How many of an anchor's columns come before the outputs. The others are hidden. */
static inline int visible_columns(const StreamDef *anchors) {
    return anchors->shown_count - 2 * anchors->has_bounds;
}

/* Reads no more of the arguments of range_stream than the option `buffer`. */
int stream_def_parse_buffer(Text text, Arena *arena, BufferChoice *out, char **error);

/* Reads the arguments of range_stream. Call stream_def_free() even if this fails. */
int stream_def_parse(Text text, StreamDef *out, char **error);

/* Applies the options to columns that come from elsewhere. `def->arena` may be in use already. */
int stream_def_build(StreamDef *def, const Definition *definition, const Column *columns, int count,
                     char **error);

void stream_def_free(StreamDef *def);

/*
** Copies `def` into the arena, with its columns in the stored order for the key of `keyed`, which
** is another definition of the same stream.
*/
int stream_def_rekey_like(const StreamDef *def, const StreamDef *keyed, Arena *arena,
                          StreamDef *out);

/* True if two definitions of one stream have the same key, and so store their records alike. */
bool stream_def_same_key(const StreamDef *a, const StreamDef *b);

/* The index of the column with this name, or NO_COLUMN. */
int columns_find(const Column *columns, int count, Text name);

/* Changes the settings that the definition gives. */
int settings_parse(const Definition *definition, const TimeScale *scale, Settings *settings,
                   char **error);

/*
** A connection's cache of definitions, so that each is parsed once for all its tables and cursors.
** All zero is empty. It must outlive the definitions that it has given.
*/
typedef struct {
    struct SharedDef *first;
    StoredZone *zones; /* to free with stored_zones_free() */

    /* For opening a view's source. */
    const struct CatalogEntry *dropping; /* a view that has just left sqlite_schema, or NULL */
    int depth;
    bool recalling; /* the source is damaged, so its definition comes from the view's own copy */
} SharedDefs;

/*
** The stored definition with these arguments of range_stream. Follow with stream_def_release(). If
** it has a zone, that is the one of the stream that `owner` identifies, whose rules may not be
** known yet.
*/
int stream_def_share(SharedDefs *defs, Text arguments, uint64_t owner, const StreamDef **out,
                     char **error);

/* These two take only a definition that was shared. Releasing NULL is harmless. */
Text stream_def_text(const StreamDef *def);
void stream_def_release(const StreamDef *def);

/* ---- Records and keys ------------------------------------------------------------------------ */

/*
** A record is a row's values in stored order. It may end early, if columns were added after it was
** written; the rest are NULL. Where a function takes `values`, they are in stored order too.
*/

/*
** Text that reads as a whole number hashes as that number, so one probe finds every row that SQL's
** = could match, whichever side's affinity it applies. Case and trailing spaces do not count
** either, as SQLite does not say when the subquery of an IN compares by NOCASE or RTRIM.
*/
uint64_t column_hash(const Column *column, const Value *value, uint64_t seed);

/* Chains column_hash() over the key's columns. */
uint64_t key_hash(const StreamDef *def, const Value *values);

/* False if the stream has no unique columns, or the row has NULL in one. */
static inline bool unique_present(const StreamDef *def, const Value *values) {
    for (int i = 0; i < def->unique_count; i++)
        if (!value_present(&values[def->unique[i]]))
            return false;
    return def->unique_count > 0;
}

uint64_t unique_hash(const StreamDef *def, const Value *values);

/* Unlike the hash in a Key, it tells apart keys that differ only in case or spelling. */
uint64_t key_exact_hash(const StreamDef *def, Slice key);

bool key_equal_by_value(const StreamDef *def, Slice a, Slice b);

/* Compares stored keys as SQL's = does. */
static inline bool key_equal(const StreamDef *def, Slice a, Slice b) {
    return slice_equal(a, b) || key_equal_by_value(def, a, b);
}

/* A key to look for. */
typedef struct {
    uint64_t hash;
    Slice bytes;
} Key;

static inline Key key_of(const Row *row) {
    return (Key){row->hash, row_key(row)};
}

/* The column whose value follows the key in a record. */
static inline int record_first_after_key(const StreamDef *def) {
    return def->key_count + (def->implied != NO_COLUMN);
}

/* Replaces the contents of `out` with the record. The limits on sizes are checked first. */
int record_encode(const StreamDef *def, const Value *values, Packing packing, Bytes *out,
                  size_t *key_size, char **error);

/* Gives the columns from `first` up to `end` of a record, or of the part that a view keeps. */
bool record_decode_from(const StreamDef *def, Slice record, int64_t time, Value *values, int first,
                        int end);

static inline bool record_decode(const StreamDef *def, Slice record, int64_t time, Value *values,
                                 int count) {
    return record_decode_from(def, record, time, values, 0, count);
}

/* True if a record has the values of a newer one, which may have more columns if they are NULL. */
bool record_same(Slice older, Slice newer);

/* The part of a record that a view keeps. */
Slice record_shown(const StreamDef *def, Slice record);

static inline Slice row_shown(const StreamDef *def, const Row *row) {
    bool only_key = def->shown_count == record_first_after_key(def);
    return only_key ? row_key(row) : record_shown(def, row_record(row));
}

static inline Entry row_anchor(const StreamDef *def, const Row *row) {
    return (Entry){row->at, row_shown(def, row)};
}

/* Replaces the contents of `out` with the values, less the one at this index if they reach it. */
int values_remove(Slice values, int index, Bytes *out);

/* Where a column stands among the values of a record. It is not the implied one. */
static inline int record_index(const StreamDef *def, int column) {
    return column - (def->implied != NO_COLUMN && def->implied < column);
}

/* The key that starts a record, with its hash. */
Key record_key(const StreamDef *def, Slice record);

/* Decodes a stored row and hashes its key. False if it is damaged. */
bool record_load(const StreamDef *def, const Entry *entry, Row *out);

/* The hash of the record's unique value. False if it has none. */
bool record_unique_hash(const StreamDef *def, Slice record, int64_t time, uint64_t *out);

/* True if the record has the same unique value as this row. */
bool record_has_unique(const StreamDef *def, Slice record, int64_t time, const Value *values);

/*
** Adds an entry of any kind, encoded for another key of its stream, unless that key has a NULL.
** Either definition may lack columns that were added later.
*/
int rows_add_rekeyed(Rows *out, const StreamDef *from, const StreamDef *to, const Row *row,
                     bool *added);

/*
** Given rows that are sorted by hash, moves those with the first one's key to the front, in the
** order that they had, and says how many there are.
*/
int rows_take_key(const StreamDef *def, Sortable *rows, size_t count, size_t *taken);

/* ---- Questions ------------------------------------------------------------------------------- */

typedef enum { EMIT_UPDATES, EMIT_ONCE, EMIT_FINAL } Emit;

/* When a result is released, closed and removed. */
typedef struct {
    /*
    ** How far from a result's time its rows can lie: the greatest of its ranges' bounds, and at
    ** least 0. A window's time is its start, and `after` reaches the last time that it can hold.
    */
    Wide before, after;
    Wide retained; /* as `before`, apart from the ranges that take their rows from those kept */
    Wide delay;
    Wide cutoff; /* no more than the grace of the stream whose rows make up the ranges */
    Wide keep;   /* UNBOUNDED for keep_results = true, and its negative for false */
    Emit emit;
    bool drops_hidden; /* a result that HAVING hides is removed once it is final */
} LifeDef;

/* True if the clock can bring the removal of a result. */
static inline bool life_removes(const LifeDef *life) {
    return !is_unbounded(life->keep) || life->drops_hidden;
}

/* The option that has no effect unless results close, or NULL. */
const char *life_needs_closing(const LifeDef *life);

/*
** An application may have a function or a hook with the name of a built-in. Apart from a few
** reserved names, the application's then wins. A view stores which of its calls meant a built-in
** when it was made, so no function or built-in that comes later changes it.
*/
typedef struct {
    const char *builtins; /* the names, each followed by a space; NULL stands for every name */
} Meanings;

/* Adds a name to such a list, which has no terminator yet. */
int builtin_list_add(Bytes *list, Text name);

/* True for the built-ins that always take precedence. */
bool name_is_reserved(Text name);

/* True if a call by this name is left to the application. */
bool meaning_is_own(const Meanings *meanings, Text name);

static inline bool name_is_neighbour(Text name) {
    return word_among(name, "lag lead");
}

/* An output, as it is written. */
typedef struct {
    const char *name;
    Tokens expression;
    bool added;    /* by range_alter, */
    int64_t floor; /* when the rows before this time had expired; INT64_MIN if none had */
} Output;

/* True if the view has results, or kept rows, from rows that the output has never seen. */
static inline bool output_has_floor(const Output *output) {
    return output->added && output->floor != INT64_MIN;
}

typedef struct {
    Output *items;
    int count;
    Tokens where, having; /* empty if not given */
    int expression_count; /* those two also follow the outputs in `items`, without names */
} Outputs;

/* Reads items of the form `expression [AS name]`, and takes WHERE and HAVING from the options. */
int outputs_parse(const Tokens *items, int count, const Definition *options, Arena *arena,
                  Outputs *out, char **error);

/*
** A range is what lies within both the limits in time and the limits in rows. One bound of either
** pair may be negative, which shifts the range away from its anchor; their sum never is.
**
** A time range has ALL_ROWS on each side. In a count range the times are caps: by default UNBOUNDED
** on a side with rows, and always 0 on a side with 0 rows or fewer.
*/
typedef struct {
    Wide before, after;
    int64_t rows_before, rows_after;
    bool counts_rows;
    bool open_start, open_end;
    bool exclude_anchor;
    int added_by;        /* 1 + the first output to use it, if only those with a floor do; else 0 */
    int64_t oldest_rows; /* ALL_ROWS if not given */
    const Lookback *lookback; /* or NULL. With one, `before` is only the most that it can be. */
} RangeDef;

/* True if it looks back by a number of rows alone, which can be kept when they expire. */
static inline bool range_keeps_neighbours(const RangeDef *range) {
    return range->counts_rows && range->rows_before < ALL_ROWS && is_unbounded(range->before);
}

/* True if the last value before the range holds into it. A grid's one range is such. */
static inline bool range_holds_values(const RangeDef *range) {
    return !range->counts_rows && !range->exclude_anchor && range->oldest_rows >= ALL_ROWS;
}

/* Where an anchor's range starts, and the last anchor that may reach a time, ignoring `bounds`. */
Wide range_start(const RangeDef *range, int64_t anchor);
Wide range_last_anchor(const RangeDef *range, int64_t time);

/* A window's record has its key's columns, and then these. */
enum { WINDOW_START, WINDOW_END, WINDOW_START_TIME, WINDOW_END_TIME, WINDOW_COLUMN_COUNT };

/* What there is a result for. */
typedef enum {
    SHAPE_ROWS,     /* each row, over rows of the same stream */
    SHAPE_JOIN,     /* each row, over rows of another stream */
    SHAPE_POINT,    /* a key and a time, as range_at is given them */
    SHAPE_GRID,     /* each tumbling or hopping window */
    SHAPE_SESSIONS, /* each session */
} Shape;

/* A call that has a range of its own. */
typedef struct CallRange {
    const struct CallRange *next;
    const Token *name; /* among the tokens of the outputs */
    int range;
} CallRange;

/* What a view, range_over or range_at asks: outputs, their ranges, and the life of a result. */
typedef struct Question {
    Shape shape;
    bool stored;  /* as in its Definition */
    bool rekeyed; /* the key is not the stream's */
    Outputs outputs;
    Meanings meanings;

    /* From 1 to MAX_RANGES, all different. Windows have one, whose bounds nothing reads. */
    const RangeDef *ranges;
    int range_count;
    bool has_default_range; /* the first range serves the calls that have none of their own */
    bool looks_back;        /* one of them has a Lookback */
    const CallRange *call_ranges;

    bool has_floors;      /* some output has a floor, and is NULL if a range reaches behind it */
    bool expires_whole;   /* but no result is given if even that output's range has expired */
    bool holds;           /* some call has a held value, so a row bears on results beyond it */
    bool holds_by_anchor; /* which value that is depends on the anchor */
    bool spans_windows;   /* a window's result changes when the clock reaches its end */
    int64_t neighbours; /* how many of a key's last expired rows it needs, whatever their values */

    LifeDef life;
    Grid grid;      /* for SHAPE_GRID */
    Wide fill;      /* how long after a row a grid's empty windows may start; 0 if it has none */
    Wide gap, size; /* for SHAPE_SESSIONS; the size is UNBOUNDED if it is not given */

    const StreamDef *rows;    /* the stream under the question's key */
    const StreamDef *members; /* whose rows make up the ranges: `rows`, or a join's other stream */
    const StreamDef *anchors; /* what an anchor's record holds: `rows`, or a window's columns */

    const struct Question *source; /* of the view whose results are the rows, or NULL */
    bool waits; /* sessions or a join lie below, so the clock alone does not close its results */
} Question;

/*
** `other` is the stream that `from` names, or NULL, and `meanings` may be NULL. On a table, `key`
** is already part of `stream`. What is made lives in the arena, and `out` may be copied. The
** outputs and both streams must outlive it.
*/
int question_parse(const Definition *options, Place place, Outputs outputs, const StreamDef *stream,
                   const StreamDef *other, const Meanings *meanings, Arena *arena, Question *out,
                   char **error);

static inline bool question_has_windows(const Question *question) {
    return question->shape == SHAPE_GRID || question->shape == SHAPE_SESSIONS;
}

/* True if WHERE leaves rows out of the ranges. In a join it picks only the anchors. */
static inline bool question_filters_members(const Question *question) {
    return question->outputs.where.count && question->shape != SHAPE_JOIN;
}

enum { NO_RANGE = -1 };

/* The index of the range of an aggregate call in the outputs, or NO_RANGE if it has none. */
int question_range_of(const Question *question, const CallSyntax *call);

/* True for a call of the built-in lag or lead. */
bool question_reads_neighbour(const Question *question, const CallSyntax *call);

/*
** The least retention under which expiry changes no result: on the question's own stream, and on
** the other stream of a join.
*/
Wide question_retention(const Question *question);
Wide question_other_retention(const Question *question);

/* Says what to set, for a question that needs an unbounded retention on either stream. */
const char *question_retention_advice(const Question *question);

/* ---- Questions of a view --------------------------------------------------------------------- */

/* Describes a view's results as a stream, for question_parse(). The source must outlive it. */
int results_define(const Question *source, Arena *arena, const StreamDef **out, char **error);

/* The latest that a row can be, for results up to this time. A session may go on beyond that. */
Wide question_last_member(const Question *question, Wide time);

/*
** The clock at which all results up to this time are released and closed, and no more can come; or
** UNBOUNDED. Sessions and a join may take longer.
*/
Wide question_settles_at(const Question *question, Wide time);

/* The least keep_results on its source under which removal changes no result. */
Wide question_keep_needed(const Question *question);

/* ---- Views' definitions ---------------------------------------------------------------------- */

/* A question, and the tables that the view reads and writes. */
typedef struct {
    Arena arena;
    Definition definition;
    TableName stream;      /* as it was called when the view was made */
    TableName sink, other; /* `other` is the stream in `from`; a name is NULL if there is none */
    bool sink_by_time;     /* sink_order = time, which windows imply */
    Outputs outputs;
    Question question;
} ViewDef;

/* Reads what does not depend on a stream. Call view_def_free() even if this fails. */
int view_def_parse(Text text, ViewDef *out, char **error);

/* Reads the question. The arguments are as for question_parse(). */
int view_def_resolve(ViewDef *view, const StreamDef *stream, const StreamDef *other,
                     const Meanings *meanings, char **error);

void view_def_free(ViewDef *view);
