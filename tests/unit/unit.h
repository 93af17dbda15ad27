/* What every unit test needs. */
#pragma once

/* cmocka.h relies on these being included first. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* The library has a fail() of its own, so cmocka's must not be left defined. */
#undef fail
#undef fail_msg
#define fail_msg(...)                                                                              \
    (print_error(__VA_ARGS__), print_error("\n"), _fail(__FILE__, __LINE__), abort())

#include <stdlib.h>
#include <string.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* Declares a test. None has a fixture, so cmocka's state goes unused. */
#define TEST(name) static void name(void **state __attribute__((unused)))

/* A copy with nothing after its last byte, so that AddressSanitizer sees a read past the end. */
static inline char *unterminated(const char *text, size_t size) {
    char *copy = malloc(size ? size : 1);
    if (!copy)
        abort();
    for (size_t i = 0; i < size; i++)
        copy[i] = text[i];
    return copy;
}

/* SplitMix64: the same numbers on every platform, so that a failure can be repeated. */
static inline uint64_t random_next(uint64_t *seed) {
    uint64_t z = *seed += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    return z ^ (z >> 31);
}

static inline int random_below(uint64_t *seed, int limit) {
    return (int)(random_next(seed) % (uint64_t)limit);
}
