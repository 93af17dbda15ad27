# The test suites. To run the Python ones on another SQLite, set PYTHON and RANGEOVER_SHELL.

PYTEST = $(PYTHON) -m pytest -q -rfEs
BEHAVIOUR := $(wildcard tests/sql tests/property)

# The fault tests go last and alone: they run a parallel make of their own, and some are timed.
test: test-unit test-embed test-normal test-small test-asan test-package
	@$(MAKE) --no-print-directory test-faults

test-packages-checked: | build/packages-checked
	@$(REQUIRE) shell test

# ---- In C: the parts of the library under the sanitizers, and its API -------------------------

$(eval $(call variant,build/unit,-DSQLITE_CORE -DRANGEOVER_SMALL $(SANITIZE)))

UNIT_TESTS := $(patsubst tests/%.c,build/%,$(wildcard tests/unit/test_*.c))
API_TESTS := $(patsubst tests/%.c,build/%,$(wildcard tests/embed/test_*.c))
SANITIZED_API_TESTS := $(API_TESTS:%=%-sanitized)

# $(call link_test,flags): the recipe for a program of one C file and an archive.
define link_test
@mkdir -p $(@D)
$(call brief,LINK)$(CC) $(COMMON) $(CPPFLAGS) $(CFLAGS) $(1) -MMD -MP -MF $@.d $(LDFLAGS) \
	$(filter %.c,$^) $(filter %.a,$^) -lcmocka -lsqlite3 $(LIBS) -o $@
endef

build/unit/internals.a: $(SOURCES:ext/%.c=build/unit/obj/%.o)
	$(call brief,AR)rm -f $@ && $(AR) rcs $@ $^

$(UNIT_TESTS): build/%: tests/%.c build/unit/internals.a | test-packages-checked
	$(call link_test,-DSQLITE_CORE -DRANGEOVER_SMALL $(SANITIZE))

$(SANITIZED_API_TESTS): build/%-sanitized: tests/%.c build/unit/internals.a | test-packages-checked
	$(call link_test,$(SANITIZE))

$(API_TESTS): build/%: tests/%.c build/librangeover.a | test-packages-checked
	$(call link_test,)

-include $(addsuffix .d,$(UNIT_TESTS) $(API_TESTS) $(SANITIZED_API_TESTS))

build/embed/example: examples/embed.c build/librangeover.a
	@mkdir -p $(@D)
	$(call brief,LINK)$(CC) -Iinclude $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) $^ -lsqlite3 $(LIBS) -o $@

run_all = @status=0; for program in $(1); do echo $$program; $$program || status=1; done; exit $$status

test-unit: $(UNIT_TESTS)
	$(call run_all,$^)

test-embed: $(API_TESTS) $(SANITIZED_API_TESTS) build/embed/example
	$(call run_all,$(API_TESTS) $(SANITIZED_API_TESTS))
	build/embed/example | diff -u tests/embed/example.out -

# ---- In Python: behaviour on each build, and the packages -------------------------------------

# Python and the shell were built without the sanitizers, so their runtime has to be loaded first.
# Neither frees everything at exit; the C tests are the ones that look for leaks.
ASAN_NAMES = libclang_rt.asan_osx_dynamic.dylib libclang_rt.asan-$(shell uname -m).so libasan.so
ASAN_RUNTIME = $(firstword $(wildcard \
	$(foreach name,$(ASAN_NAMES),$(shell $(CC) -print-file-name=$(name)))))
WITH_ASAN = $(if $(MACOS),DYLD_INSERT_LIBRARIES,LD_PRELOAD)=$(ASAN_RUNTIME) ASAN_OPTIONS=detect_leaks=0

test-normal: all test-packages-checked
	RANGEOVER_LIB=build/rangeover $(PYTEST) $(BEHAVIOUR) $(wildcard tests/docs)

test-small: small test-packages-checked
	RANGEOVER_LIB=build/small/rangeover $(PYTEST) $(BEHAVIOUR)

# A sanitizer's report ends the process, and would be lost if pytest held on to the descriptor.
test-asan: asan test-packages-checked
	RANGEOVER_LIB=build/asan/rangeover $(WITH_ASAN) $(PYTEST) --capture=sys $(BEHAVIOUR)

test-package: all test-packages-checked
	RANGEOVER_LIB=build/rangeover $(PYTEST) tests/package

.PHONY: test test-packages-checked test-unit test-embed test-normal test-small test-asan \
	test-package
