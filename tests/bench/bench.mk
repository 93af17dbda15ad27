# make bench        print the benchmark; BENCH='--scale 0.1 shapes' passes it options and sections
# make bench-docs   run all of it, and rewrite the figures and the chart of docs/performance.md
# DuckDB, Polars and Pathway take part if PYTHON can import them.

RUN_BENCH = PYTHONPATH=tests $(PYTHON) -m bench $(BENCH)

# The hook takes rangeover's functions from the extension, which is loaded before it.
build/bench/rms.so: tests/bench/rms.c include/rangeover.h | build/packages-checked
	@mkdir -p $(@D)
	$(call brief,LINK)$(CC) -shared $(COMMON) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) \
		$(if $(MACOS),-undefined dynamic_lookup) $< -lm -o $@

bench: extension build/bench/rms.so
	@$(RUN_BENCH)

bench-docs: extension build/bench/rms.so
	@$(RUN_BENCH) --page docs/performance.md

test-bench: extension test-packages-checked
	RANGEOVER_LIB=build/rangeover $(PYTEST) tests/bench

.PHONY: bench bench-docs test-bench
