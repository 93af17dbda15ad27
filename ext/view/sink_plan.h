/* Checks a view's sink, and matches its columns to the view's. */
#pragma once

#include "view/view.h"

enum { SINK_OP = -1, SINK_ANCHOR = -2, SINK_NULL = -3 };

/* All zero is a sink that has not been looked at yet. */
typedef struct {
    char *statement;    /* its text, up to the rows */
    ARRAY(int) columns; /* for each parameter: a column of the view, or one of the above */
    int output_count;   /* it takes no output after so many */
    bool takes_deletes, takes_status;
} SinkPlan;

/* `stream` is the definition of a sink that is a stream, or NULL. */
int sink_plan_make(SinkPlan *sink, const View *view, const StreamDef *stream, char **error);

void sink_plan_free(SinkPlan *sink);
