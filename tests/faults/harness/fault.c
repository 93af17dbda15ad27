#include "fault.h"

#include <signal.h>

static struct {
    bool armed, lasting;
    FaultKind kind;
    long operation, seen;
} fault;

void fault_arm(FaultKind kind, long operation, bool lasting) {
    fault.armed = true;
    fault.lasting = lasting;
    fault.kind = kind;
    fault.operation = operation;
    fault.seen = 0;
}

long fault_disarm(void) {
    fault.armed = false;
    return fault.seen;
}

bool fault_strikes(FaultKind kind) {
    if (!fault.armed || kind != fault.kind)
        return false;
    fault.seen++;
    bool strikes = fault.lasting ? fault.seen >= fault.operation : fault.seen == fault.operation;
    if (strikes && kind == FAULT_CRASH)
        raise(SIGKILL);
    return strikes;
}
