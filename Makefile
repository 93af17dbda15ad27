# make            the extension and the static library, in build/
# make setup      install the system packages; `make setup demo` and `make setup test` then go on
# make demo       run sql/demo.sql in the sqlite3 shell
# make test       a sample of every kind of test; `make test-all` runs every test
# make lint       formatting, linters and type checks
# make small      the extension with tiny blocks and caches; `make asan` adds the sanitizers
# make checked    the extension at its usual sizes, with assertions and the sanitizers
# make coverage   the lines that the tests reach, in build/coverage/
# make amalgamation   the library as one file, build/rangeover.c
# make playground a page for trying rangeover; tools/web.mk also has WebAssembly and the Rust crate
# make kafka      the Kafka connector; tools/kafka.mk has its demo, tests and benchmark
# make install    under $(DESTDIR)$(PREFIX); `make uninstall` undoes it
# make release    every file of a release; `make dist`, `make wheel` and `make npm` give one kind
# make test-ports those files, on every system that can run here

AFTER_SETUP := $(filter-out setup,$(MAKECMDGOALS))
RELEASING := release wheel npm test-release test-ports
WEB_GOALS := wasm playground test-wasm test-playground test-web test-ports

ifneq ($(filter setup,$(MAKECMDGOALS)),)

# The other goals get a make of their own, which starts when the compiler and Python are there to
# be probed. This also keeps the order under -j. The demo alone needs few of the packages.
setup:
	@CC="$(CC)" sh tools/packages.sh install build shell $(if $(filter-out demo,$(or $(AFTER_SETUP),all)),test) \
		$(if $(findstring kafka,$(AFTER_SETUP))$(filter lint,$(AFTER_SETUP)),kafka) $(if $(filter %-kafka kafka-demo,$(AFTER_SETUP)),broker) \
		$(filter coverage,$(AFTER_SETUP)) $(if $(filter test-all $(RELEASING),$(AFTER_SETUP)),release) \
		$(if $(filter test-windows $(RELEASING),$(AFTER_SETUP)),mingw) \
		$(if $(filter test-windows test-ports,$(AFTER_SETUP)),wine) \
		$(if $(filter test-ports,$(AFTER_SETUP)),ports) $(if $(filter $(WEB_GOALS),$(AFTER_SETUP)),wasm) \
		$(if $(filter test-playground test-web test-ports,$(AFTER_SETUP)),browser) \
		$(if $(filter test-languages test-web test-ports,$(AFTER_SETUP)),languages)
	$(if $(AFTER_SETUP),@$(MAKE) --no-print-directory $(AFTER_SETUP))

$(AFTER_SETUP): setup
	@:

.PHONY: setup $(AFTER_SETUP)

else

all: extension build/librangeover.a

include tools/build.mk tools/release.mk tools/ports.mk tools/web.mk tools/lint.mk tools/kafka.mk
-include tests/tests.mk tests/faults/faults.mk tests/lean/lean.mk tests/bench/bench.mk tests/peers/peers.mk

demo:
	@$(MAKE) --no-print-directory --question extension || echo 'Compiling rangeover...'
	@$(MAKE) $(IN_PARALLEL) --silent QUIET=1 extension
	@$(REQUIRE) shell
	@$(SQLITE) -bail -cmd '.load build/rangeover' :memory: < sql/demo.sql

clean:
	rm -rf build

.PHONY: all demo clean
.DELETE_ON_ERROR:

endif
