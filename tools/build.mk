# How the library is compiled, in each of its variants.

VERSION := $(shell sed -n 's/^.define RANGEOVER_VERSION "\(.*\)"/\1/p' include/rangeover.h)
SOURCES := $(sort $(wildcard ext/*.c ext/*/*.c))
MACOS := $(filter Darwin,$(shell uname -s))

CFLAGS ?= -O3 -g
OBJCOPY ?= objcopy
LIBS := -llmdb -lm
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla
SANITIZE := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

# Homebrew's folders are not searched by default, and Apple's own SQLite loads no extension.
BREW := $(if $(MACOS),$(shell brew --prefix 2>/dev/null))
ifneq ($(BREW),)
override CPPFLAGS += -I$(BREW)/opt/sqlite/include -I$(BREW)/include
override LDFLAGS += -L$(BREW)/opt/sqlite/lib -L$(BREW)/lib
export RANGEOVER_SHELL ?= $(BREW)/opt/sqlite/bin/sqlite3
endif
SQLITE := $(or $(RANGEOVER_SHELL),sqlite3)
PYTHON ?= $(shell sh tools/find-python.sh)
JOBS = $(shell getconf _NPROCESSORS_ONLN)
# What is fetched from a package registry is kept here, where `make clean` leaves it.
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rangeover

# Runs other goals on every core, unless make was given a number of jobs.
IN_PARALLEL = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS)) \
	$(if $(filter output-sync,$(.FEATURES)),--output-sync=target)

# Contraction is off so that every CPU gives the same floats, which are stored. Vectorising is off
# as the hot loops are a few steps long, and wide loads of small structs stall on narrow stores.
COMMON := -std=c11 -D_DEFAULT_SOURCE -D_DARWIN_C_SOURCE -Iinclude -Iext -fPIC -fvisibility=hidden \
	-ffp-contract=off -fno-tree-vectorize -fno-tree-slp-vectorize $(WARNINGS)

# $(REQUIRE) group: stops with the names of the group's missing packages.
REQUIRE = CC="$(CC)" CPPFLAGS="$(CPPFLAGS)" LDFLAGS="$(LDFLAGS)" RANGEOVER_SHELL="$(SQLITE)" \
	PYTHON="$(PYTHON)" sh tools/packages.sh check

# $(call supported,flags): the flags, if a program can be built with them.
supported = $(shell out=$$(mktemp) && echo 'int main(void) { return 0; }' | \
	$(CC) -Werror $(1) -x c - -o "$$out" 2>/dev/null && echo $(1); rm -f "$$out")

# An insert crosses several files, so they are optimised together. `make LTO=` turns that off.
ifeq ($(origin LTO),undefined)
LTO := $(or $(call supported,-flto=auto),$(call supported,-flto))
endif

extension: build/rangeover.so
small: build/small/rangeover.so
asan: build/asan/rangeover.so
checked: build/checked/rangeover.so
amalgamation: build/rangeover.c

build/packages-checked:
	@$(REQUIRE) build
	@mkdir -p $(@D) && touch $@

objects_of = $(SOURCES:ext/%.c=$(1)/obj/%.o)

# $(call variant,folder,flags): the rules for one way to build the library.
# On macOS, SQLite adds .dylib to a name that has no suffix.
define variant
$(1)/obj/%.o: ext/%.c | build/packages-checked
	@mkdir -p $$(@D)
	$$(call brief,CC)$$(CC) $$(COMMON) $$(CPPFLAGS) $$(CFLAGS) $(2) -MMD -MP -c $$< -o $$@
$(1)/rangeover.so: $(SOURCES:ext/%.c=$(1)/obj/%.o)
	$$(call brief,LINK)$$(CC) -shared $$(COMMON) $$(CFLAGS) $(2) $$(LDFLAGS) $$^ $$(LIBS) -o $$@
	$(if $(MACOS),@ln -sf rangeover.so $(1)/rangeover.dylib)
-include $(SOURCES:ext/%.c=$(1)/obj/%.d)
endef

# Prints a word and the target in place of a command. V=1 prints the command, and QUIET=1 nothing.
brief = $(if $(V),,@$(if $(QUIET),,echo '$(1) $@';))

$(eval $(call variant,build,$(LTO)))
$(eval $(call variant,build/small,-DRANGEOVER_SMALL -O1))
$(eval $(call variant,build/asan,-DRANGEOVER_SMALL $(SANITIZE)))
$(eval $(call variant,build/checked,-DRANGEOVER_ASSERTS $(SANITIZE)))
$(eval $(call variant,build/static,-DSQLITE_CORE $(LTO)))

# Clang's sanitizers find more than GCC's, such as an offset that is added to a null pointer.
ASAN_CC := $(or $(ASAN_CC),$(CC))
build/asan/% build/checked/%: CC = $(ASAN_CC)

# The static library is one object of machine code, in which all but the public API is local, so
# that names such as `fail` cannot clash with the host's. Apple's linker localises them by itself.
MACHINE_CODE = $(if $(LTO),$(LTO) $(call supported,-Wno-error -flinker-output=nolto-rel))

build/static/rangeover.o: $(SOURCES:ext/%.c=build/static/obj/%.o)
	$(call brief,LINK)$(CC) -r -nostdlib $(COMMON) $(CFLAGS) $(MACHINE_CODE) $^ -o $@
	$(if $(MACOS),,@$(OBJCOPY) --localize-hidden $@)

build/librangeover.a: build/static/rangeover.o
	$(call brief,AR)rm -f $@ && $(AR) rcs $@ $<

# $(call header,name): where the compiler finds one of the system's headers.
header = $(shell $(CC) $(CPPFLAGS) -M -include $(1) -x c /dev/null | grep -o '[^ ]*/$(1)' | head -n 1)

build/rangeover.c: tools/amalgamate.py $(SOURCES) $(wildcard ext/*/*.h) include/rangeover.h | build/packages-checked
	@mkdir -p $(@D)
	$(call brief,GEN)$(PYTHON) $< $(call header,xxhash.h) $(SOURCES) > $@

# Built as a user would build it, with none of the folders and flags above.
build/single/rangeover.so: build/rangeover.c | build/packages-checked
	@mkdir -p $(@D)
	$(call brief,CC)$(CC) -shared -fPIC -Wall -Wextra $(CPPFLAGS) $(CFLAGS) -O1 -g0 $(LDFLAGS) $< $(LIBS) -o $@

.PHONY: extension small asan checked amalgamation
