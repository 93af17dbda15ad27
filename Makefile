VERSION := $(shell sed -n 's/^\#define RANGEOVER_VERSION "\(.*\)"/\1/p' include/rangeover.h)

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla
COMMON := -std=c11 -D_DEFAULT_SOURCE -D_DARWIN_C_SOURCE -Iinclude -Iext -fPIC -fvisibility=hidden \
	-ffp-contract=off $(WARNINGS)
LIBS := -llmdb -lm
SOURCES := $(sort $(wildcard ext/*.c ext/*/*.c))
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

all: build/rangeover.so build/librangeover.a
small: build/small/rangeover.so
asan: build/asan/rangeover.so

# $(call variant,folder,flags): the rules for one way to build the library.
define variant
$(1)/obj/%.o: ext/%.c
	@mkdir -p $$(@D)
	$$(CC) $$(COMMON) $$(CPPFLAGS) $$(CFLAGS) $(2) -MMD -MP -c $$< -o $$@
$(1)/rangeover.so: $(SOURCES:ext/%.c=$(1)/obj/%.o)
	$$(CC) -shared $$(CFLAGS) $(2) $$(LDFLAGS) $$^ $$(LIBS) -o $$@
-include $(SOURCES:ext/%.c=$(1)/obj/%.d)
endef

$(eval $(call variant,build,))
$(eval $(call variant,build/small,-DRANGEOVER_SMALL))
$(eval $(call variant,build/asan,-DRANGEOVER_SMALL $(SANITIZE)))
$(eval $(call variant,build/static,-DSQLITE_CORE))

build/librangeover.a: $(SOURCES:ext/%.c=build/static/obj/%.o)
	rm -f $@
	$(AR) rcs $@ $^

-include tests/faults/faults.mk tests/bench/bench.mk

clean:
	rm -rf build

.PHONY: all small asan clean
