/* Makes the n-th operation of some kind go wrong. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

typedef enum FaultKind {
    FAULT_MALLOC,    /* an allocation through SQLite */
    FAULT_WRITE,     /* a write, sync, truncate or delete by SQLite gives SQLITE_IOERR */
    FAULT_FULL,      /* a write by SQLite gives SQLITE_FULL */
    FAULT_READ,      /* a read by SQLite gives SQLITE_IOERR */
    FAULT_BUFFER,    /* a write or sync of the buffer's files gives ENOSPC */
    FAULT_INTERRUPT, /* sqlite3_interrupt() is called between two steps of SQLite's machine */
    FAULT_CRASH,     /* the process is killed in place of a write to any file */
    FAULT_KINDS
} FaultKind;

/* Operations count from 1. A lasting fault also fails every later one, until fault_disarm(). */
void fault_arm(FaultKind kind, long operation, bool lasting);

/* Returns how many operations there have been since fault_arm(). */
long fault_disarm(void);

/* Counts an operation and says whether it is to fail. For FAULT_CRASH it never returns true. */
bool fault_strikes(FaultKind kind);

/* The places where faults strike. The first must be installed before any other use of SQLite. */
void failing_malloc_install(void);
void failing_vfs_install(void);
void failing_buffer_install(const char *data_file, const char *lock_file);
