# The test suites. To run the Python ones on another SQLite, set PYTHON and RANGEOVER_SHELL.
#
#   make test       a sample of every suite, on the normal and the small build
#   make test-all   every test, with more seeds, the sanitizers, and a SQLite with fewer routines.
#                   The files of a release are left to `make test-ports`.
#
# The target of one suite runs all of it, or with QUICK=1 the sample: fewer seeds and faults, no
# sanitizers, and no test that is marked as slow.

# $(call sample,a,b): a with QUICK=1, and otherwise b.
sample = $(if $(QUICK),$(1),$(2))
# $(call seeds,a,b): the share of each property test's seeds to run, unless the user has chosen it.
seeds = RANGEOVER_SEEDS=$(or $(RANGEOVER_SEEDS),$(call sample,$(1),$(2)))

PYTEST = $(PYTHON) -m pytest -q -rfEs $(call sample,-m 'not slow')
# Every build reads and extends the databases that are kept from each release.
KEPT := tests/docs/test_fixture.py
HISTORIES := tests/property $(KEPT)
BEHAVIOUR := tests/sql $(HISTORIES)

# The longest come first, so that the cores finish together. faults.mk adds the rest of its own.
suites: faults-python test-normal test-small test-package \
	$(call sample,,test-asan test-checked test-single) test-unit test-embed

# Make would pass over a suite that waits for one of these, and start it last.
before-suites:
	@$(MAKE) $(IN_PARALLEL) extension small faults-ciphers

test: before-suites
	@$(MAKE) $(IN_PARALLEL) QUICK=1 suites

test-all: before-suites
	@$(MAKE) $(IN_PARALLEL) suites test-lean test-bench

test-packages-checked: | build/packages-checked
	@$(REQUIRE) shell test

# ---- In C: the parts of the library, and its API ----------------------------------------------

# The build whose objects these tests are linked with, and its flags.
CHECKED := $(call sample,build/small,build/asan)
CHECKS := $(call sample,-O1 -g1,$(SANITIZE))

UNIT_TESTS := $(patsubst tests/%.c,$(CHECKED)/%,$(wildcard tests/unit/test_*.c))
API_TESTS := $(patsubst tests/%.c,build/%,$(wildcard tests/embed/test_*.c))
CHECKED_API_TESTS := $(API_TESTS:build/%=$(CHECKED)/%)

# $(call link_test,flags): the recipe for a program of one C file and an archive.
define link_test
@mkdir -p $(@D)
$(call brief,LINK)$(CC) $(COMMON) $(CPPFLAGS) $(CFLAGS) $(1) -MMD -MP -MF $@.d $(LDFLAGS) \
	$(filter %.c,$^) $(filter %.o %.a,$^) -lcmocka -lsqlite3 $(LIBS) -o $@
endef

$(CHECKED)/internals.a: $(call objects_of,$(CHECKED))
	$(call brief,AR)rm -f $@ && $(AR) rcs $@ $^

$(CHECKED)/bind_sqlite.o: tests/unit/bind_sqlite.c include/rangeover.h | build/packages-checked
	@mkdir -p $(@D)
	$(call brief,CC)$(CC) $(COMMON) $(CPPFLAGS) -c $< -o $@

INTERNALS := $(CHECKED)/bind_sqlite.o $(CHECKED)/internals.a

$(UNIT_TESTS): $(CHECKED)/%: tests/%.c $(INTERNALS) | test-packages-checked
	$(call link_test,-DSQLITE_CORE -DRANGEOVER_SMALL $(CHECKS))

$(CHECKED_API_TESTS): $(CHECKED)/%: tests/%.c $(INTERNALS) | test-packages-checked
	$(call link_test,$(CHECKS))

$(API_TESTS): build/%: tests/%.c build/librangeover.a | test-packages-checked
	$(call link_test,)

-include $(addsuffix .d,$(UNIT_TESTS) $(API_TESTS) $(CHECKED_API_TESTS))

build/embed/example: examples/embed.c build/librangeover.a
	@mkdir -p $(@D)
	$(call brief,LINK)$(CC) -Iinclude $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) $^ -lsqlite3 $(LIBS) -o $@

run_all = @status=0; for program in $(1); do echo $$program; $$program || status=1; done; exit $$status

test-unit: $(UNIT_TESTS)
	$(call run_all,$^)

test-embed: $(CHECKED_API_TESTS) $(call sample,,$(API_TESTS) build/embed/example)
	$(call run_all,$(filter-out %/example,$^))
	$(call sample,,build/embed/example | diff -u tests/embed/example.out -)

# ---- In Python: behaviour on each build, and the packages -------------------------------------

# Python and the shell were built without the sanitizers, so their runtime has to be loaded first.
# Neither frees everything at exit; the C tests are the ones that look for leaks.
ASAN_NAMES = libclang_rt.asan_osx_dynamic.dylib libclang_rt.asan-$(shell uname -m).so libasan.so
ASAN_RUNTIME = $(firstword $(wildcard \
	$(foreach name,$(ASAN_NAMES),$(shell $(ASAN_CC) -print-file-name=$(name)))))
WITH_ASAN = $(if $(MACOS),DYLD_INSERT_LIBRARIES,LD_PRELOAD)=$(ASAN_RUNTIME) ASAN_OPTIONS=detect_leaks=0

test-normal: extension test-packages-checked
	RANGEOVER_LIB=build/rangeover $(call seeds,0.1,0.2) $(PYTEST) tests/sql tests/property tests/docs

test-small: small test-packages-checked
	RANGEOVER_LIB=build/small/rangeover $(call seeds,0.05,0.4) \
		$(PYTEST) $(call sample,$(HISTORIES),$(BEHAVIOUR))

# A sanitizer's report ends the process, and would be lost if pytest held on to the descriptor.
test-asan: asan test-packages-checked
	RANGEOVER_LIB=build/asan/rangeover $(call seeds,0.02,0.04) $(WITH_ASAN) \
		$(PYTEST) --capture=sys $(BEHAVIOUR)

test-checked: checked test-packages-checked
	RANGEOVER_LIB=build/checked/rangeover $(call seeds,0.02,0.02) $(WITH_ASAN) \
		$(PYTEST) --capture=sys $(BEHAVIOUR)

test-single: build/single/rangeover.so test-packages-checked
	RANGEOVER_LIB=build/single/rangeover $(PYTEST) tests/sql

test-package: $(call sample,extension,all) test-packages-checked
	RANGEOVER_LIB=build/rangeover $(PYTEST) tests/package

# ---- Coverage ---------------------------------------------------------------------------------

$(eval $(call variant,build/coverage,-DRANGEOVER_SMALL -O0 --coverage))

COVERED_TESTS := $(patsubst tests/%.c,build/coverage/%,$(wildcard tests/unit/test_*.c tests/embed/test_*.c))

$(COVERED_TESTS): build/coverage/%: tests/%.c $(CHECKED)/bind_sqlite.o $(call objects_of,build/coverage)
	$(call link_test,$(if $(filter unit/%,$*),-DSQLITE_CORE) -DRANGEOVER_SMALL -O0 --coverage)

# The sweep of failed allocations is what reaches most of the paths that handle errors.
coverage: build/coverage/rangeover.so build/coverage/sweep $(COVERED_TESTS) test-packages-checked
	@$(REQUIRE) coverage
	find build/coverage -name '*.gcda' -delete
	$(call run_all,$(COVERED_TESTS))
	@$(in_a_new_folder) for kind in malloc write buffer; do build/coverage/sweep "$$folder" $$kind 1 1 || exit; done
	TMPDIR=$(FAULT_TMP) RANGEOVER_LIB=build/coverage/rangeover $(call seeds,0.05,0.05) \
		$(PYTEST) tests/sql tests/property tests/docs tests/faults
	gcovr --filter ext/ --print-summary --output build/coverage/lines.txt build/coverage/obj

.PHONY: suites before-suites test test-all test-packages-checked test-unit test-embed test-normal test-small \
	test-asan test-checked test-single test-package coverage
