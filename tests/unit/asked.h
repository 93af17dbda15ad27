/* A question made from the text of a stream, perhaps another stream, and a view. */
#pragma once

#include "unit.h"

#include "define/define.h"

typedef struct {
    StreamDef stream, other;
    ViewDef view;
    char *error;
} Asked;

/* `other` and `meanings` may be NULL. */
static inline int try_ask(Asked *a, const char *stream, const char *other, const char *view,
                          const Meanings *meanings) {
    *a = (Asked){0};
    TRY(stream_def_parse(text_of(stream), &a->stream, &a->error));
    if (other)
        TRY(stream_def_parse(text_of(other), &a->other, &a->error));
    TRY(view_def_parse(text_of(view), &a->view, &a->error));
    return view_def_resolve(&a->view, &a->stream, other ? &a->other : NULL, meanings, &a->error);
}

static inline const Question *ask(Asked *a, const char *stream, const char *other,
                                  const char *view) {
    if (try_ask(a, stream, other, view, NULL) != SQLITE_OK)
        fail_msg("%s: %s", view, a->error);
    return &a->view.question;
}

static inline void asked_free(Asked *a) {
    stream_def_free(&a->stream);
    stream_def_free(&a->other);
    view_def_free(&a->view);
    sqlite3_free(a->error);
}
