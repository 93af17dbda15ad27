/* The pieces of work that faults are injected into. */
#pragma once

typedef enum Start {
    START_WARM,     /* the connection has been writing and reading */
    START_COLD,     /* it is new, and the buffer is whole */
    START_NO_BUFFER /* it is opened under the fault, and the buffer is gone */
} Start;

typedef struct Scenario {
    const char *name;
    Start start;
    const char *script;   /* stops at its first error */
    const char *recovery; /* run without faults if that leaves a transaction open */
} Scenario;

/* Ends with one that has no name. */
extern const Scenario SCENARIOS[];
