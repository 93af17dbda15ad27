# Crashes, failures, concurrency, damage and fuzzing.
#
#   make test-faults   a short run; SEED picks another sample of the faults
#   make soak          the full counts, which it prints
#   make faults-cuts faults-rot SOAK=1   of those, only the power cuts and the damaged buffers
#   make fuzz          each libFuzzer target for FUZZ_SECONDS; needs clang

SEED ?= 1
FUZZ_SECONDS ?= 600
# No test here depends on what a disk does, and a sync costs nothing in memory.
FAULT_TMP ?= $(firstword $(shell test -w /dev/shm && echo /dev/shm) /tmp)

FAULT_KINDS := malloc interrupt write full read buffer crash
FUZZ_TARGETS := definitions outputs times zones blocks columns sketches
# Runs for each scenario, in each way that a fault can strike. Under the sanitizers they are a
# sample. The soak also goes through all of them on a plain build, which still counts leaked bytes;
# only interrupts, which could come after any step of SQLite's machine, and the longest scenarios
# with every kind of view stay a sample there.
SAMPLE_RUNS = $(if $(SOAK),12,1)
SOAK_RUNS := 0
faults-soak-interrupt: SOAK_RUNS := 150
# How many power cuts, and as many damaged buffers.
DISK_RUNS ?= $(if $(SOAK),2000,$(call sample,48,240))
THREAD_ROUNDS = $(if $(SOAK),40,6)

HARNESS := tests/faults/harness
FUZZ := tests/faults/fuzz
FAULT_HEADERS := $(wildcard $(HARNESS)/*.h $(FUZZ)/*.h)
SCENARIOS := $(addprefix $(HARNESS)/,image.c kinds.c must.c scenarios.c workload.c) $(FAULT_HEADERS)
SWEEP := $(HARNESS)/sweep.c $(HARNESS)/fault.c $(wildcard $(HARNESS)/failing_*.c) $(SCENARIOS)
POWER := $(HARNESS)/power.c $(HARNESS)/disk.c $(SCENARIOS)
FAULT_LINK = $(COMMON) $(CPPFLAGS) $(CFLAGS) $(filter %.c %.o,$^) $(LDFLAGS) \
	-lsqlite3 $(LIBS) -o $@
in_a_new_folder = folder=$$(mktemp -d $(FAULT_TMP)/rangeover-XXXXXX) && \
	trap 'rm -rf "$$folder"' EXIT &&

$(eval $(call variant,build/tsan,-DRANGEOVER_SMALL -O1 -g1 -fsanitize=thread))
$(eval $(call variant,build/fuzz,-DRANGEOVER_SMALL $(SANITIZE) -fsanitize=fuzzer-no-link))
build/fuzz/%: CC = clang
build/faults/%-sanitized: CC = $(ASAN_CC)
$(FUZZ_TARGETS:%=build/faults/replay-%): CC = $(ASAN_CC)
build/fuzz/blocks build/faults/replay-blocks: LDFLAGS += -Wl,--wrap=checksum_strip

build/faults/sweep build/faults/sweep-sanitized: $(SWEEP)
build/faults/power build/faults/power-sanitized: $(POWER)

build/faults/sweep-sanitized build/faults/power-sanitized: $(call objects_of,build/asan)
	@mkdir -p $(@D)
	$(call brief,LINK)$(CC) $(SANITIZE) $(FAULT_LINK) -ldl

build/faults/sweep build/faults/power: $(call objects_of,build/small)
	@mkdir -p $(@D)
	$(call brief,LINK)$(CC) $(FAULT_LINK) -ldl

build/coverage/sweep: $(SWEEP) $(call objects_of,build/coverage)
	$(call brief,LINK)$(CC) --coverage $(FAULT_LINK) -ldl

build/faults/threads: $(addprefix $(HARNESS)/,threads.c workload.c must.c) $(FAULT_HEADERS) \
		$(call objects_of,build/tsan)
	@mkdir -p $(@D)
	$(call brief,LINK)$(CC) -fsanitize=thread -pthread $(FAULT_LINK)

$(FUZZ_TARGETS:%=build/faults/replay-%): build/faults/replay-%: $(FUZZ)/%.c $(FUZZ)/replay.c \
		$(FUZZ)/fuzz.c $(HARNESS)/must.c $(FAULT_HEADERS) $(call objects_of,build/asan)
	@mkdir -p $(@D)
	$(call brief,LINK)$(CC) $(SANITIZE) $(FAULT_LINK)

$(FUZZ_TARGETS:%=build/fuzz/%): build/fuzz/%: $(FUZZ)/%.c $(FUZZ)/fuzz.c $(HARNESS)/must.c \
		$(FAULT_HEADERS) $(call objects_of,build/fuzz)
	$(call brief,LINK)$(CC) $(SANITIZE) -fsanitize=fuzzer $(FAULT_LINK)

# A SQLite that really encrypts: SQLite3 Multiple Ciphers, inside a Python module.
CIPHERS = $(CACHE)/ciphers-$$($(PYTHON) -c 'import sys; print(sys.implementation.cache_tag)')

faults-ciphers: test-packages-checked
	@test -e "$(CIPHERS)/complete" || { $(PYTHON) -m pip install --quiet --upgrade \
		--disable-pip-version-check --target "$(CIPHERS)" apsw-sqlite3mc && touch "$(CIPHERS)/complete"; }

faults-python: build/small/rangeover.so faults-ciphers
	SOAK=$(SOAK) QUICK=$(QUICK) SEED=$(SEED) TMPDIR=$(FAULT_TMP) RANGEOVER_LIB=build/small/rangeover \
		PYTHONPATH="$(CIPHERS)" $(PYTEST) tests/faults

$(FAULT_KINDS:%=faults-sweep-%): faults-sweep-%: build/faults/sweep$(call sample,,-sanitized)
	@$(in_a_new_folder) $< "$$folder" $* $(SAMPLE_RUNS) $(SEED)

$(FAULT_KINDS:%=faults-soak-%): faults-soak-%: build/faults/sweep
	@$(in_a_new_folder) $< "$$folder" $* $(SOAK_RUNS) $(SEED)

faults-cuts faults-rot: faults-%: build/faults/power$(if $(SOAK),,$(call sample,,-sanitized))
	@$(in_a_new_folder) $< "$$folder" $* $(DISK_RUNS) $(SEED)

faults-threads: build/faults/threads
	@$(in_a_new_folder) TSAN_OPTIONS=halt_on_error=1 $< "$$folder" $(THREAD_ROUNDS)

$(FUZZ_TARGETS:%=faults-replay-%): faults-replay-%: build/faults/replay-%
	@$< $(FUZZ)/inputs/$*/*

FAULT_PARTS := $(if $(SOAK),$(FAULT_KINDS:%=faults-soak-%)) faults-python faults-cuts faults-rot \
	$(addprefix faults-sweep-,$(call sample,malloc interrupt,$(FAULT_KINDS))) \
	$(call sample,,faults-threads $(FUZZ_TARGETS:%=faults-replay-%))

suites: $(FAULT_PARTS)

test-faults:
	@$(MAKE) $(IN_PARALLEL) $(FAULT_PARTS)

soak:
	@$(MAKE) --no-print-directory --keep-going test-faults SOAK=1

# The corpus grows under build/. An input that fails lands among those that the tests replay.
$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: build/fuzz/%
	@mkdir -p build/fuzz/corpus/$*
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=25 -max_len=600 -verbosity=0 -print_final_stats=1 \
		$(addprefix -dict=,$(wildcard $(FUZZ)/$*.dict)) -artifact_prefix=$(FUZZ)/inputs/$*/ \
		build/fuzz/corpus/$* $(FUZZ)/inputs/$*

fuzz:
	@$(MAKE) --no-print-directory -j$(JOBS) $(FUZZ_TARGETS:%=fuzz-%)

.PHONY: faults-ciphers test-faults soak fuzz $(FAULT_PARTS) $(FUZZ_TARGETS:%=fuzz-%)
