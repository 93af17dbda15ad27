/* What the files of schema/ share with each other, and with no other folder. */
#pragma once

#include "schema/schema.h"

/* ---- Alter ----------------------------------------------------------------------------------- */

/*
** Refuses, with the figure needed, a retention under which the view's results could change. The
** stream is either of the view's.
*/
int retention_check(const Stream *stream, const View *view, Wide retention, char **error);
