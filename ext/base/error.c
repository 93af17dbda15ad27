#include "base/error.h"

#include <stdarg.h>

OUT_OF_LINE void error_set(char **error, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *message = sqlite3_vmprintf(format, args);
    va_end(args);
    sqlite3_free(*error);
    *error = message;
}

int error_prefix(char **error, int rc, const char *context) {
    if (rc != SQLITE_OK && *error)
        error_set(error, "%s: %s", context, *error);
    return rc;
}

OUT_OF_LINE void error_clear(char **error) {
    sqlite3_free(*error);
    *error = NULL;
}

bool error_is_fatal(int rc) {
    switch (rc & 0xff) {
    case SQLITE_NOMEM:
    case SQLITE_IOERR:
    case SQLITE_FULL:
    case SQLITE_INTERRUPT:
    case SQLITE_ABORT:
    case SQLITE_BUSY:
    case SQLITE_CORRUPT:
        return true;
    default:
        return false;
    }
}
