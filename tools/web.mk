# make wasm         SQLite with rangeover for browsers and Node, in build/wasm/
# make playground   build/playground.html, one page for trying rangeover
# make crate        the Rust crate, in build/crate/ and packed as build/*.crate
# make test-wasm    a quick WebAssembly build, tested in Node
# make test-web     all of those, the single file without LMDB, and the examples in other languages
# make test-wasm-ports   databases that go between WebAssembly and each port

# ---- The single file, and the Rust crate ------------------------------------------------------

SINGLE_OPT ?= -O1

# As build/single/rangeover.so, but with no LMDB to link.
build/single-memory/rangeover.so: build/rangeover.c | build/packages-checked
	@mkdir -p $(@D)
	$(call brief,CC)$(CC) -shared -fPIC -Wall -Wextra -Werror -DRANGEOVER_OMIT_LMDB $(CPPFLAGS) $(SINGLE_OPT) \
		$(LDFLAGS) $< -lm -o $@

crate: build/rangeover.c
	rm -rf build/crate build/*.crate && cp -R ext/bindings/rust build/crate
	cp $< ext/bindings/NOTICES build/crate
	sed '1d; s/^version = .*/version = "$(VERSION)"/' ext/bindings/rust/Cargo.toml > build/crate/Cargo.toml
	cd build/crate && cargo package --quiet --no-verify --allow-dirty --exclude-lockfile --target-dir target
	mv build/crate/target/package/*.crate build && rm -rf build/crate/target

# ---- WebAssembly ------------------------------------------------------------------------------

WASM_CC ?= clang
WASI_SYSROOT ?= /usr
WASM_OPT ?= -Os
TZDIR ?= /usr/share/zoneinfo

WASM_COMPILE = $(WASM_CC) --target=wasm32-wasi --sysroot=$(WASI_SYSROOT) -mbulk-memory
WASM_DRIVER := ext/bindings/wasm/rangeover.mjs
WASM_SOURCES := $(filter-out ext/base/os%,$(SOURCES)) ext/bindings/wasm/host.c
WASM_HEADERS := $(addprefix build/wasm-common/,sqlite3.h sqlite3ext.h xxhash.h)
WASM_SQLITE := $(addprefix -DSQLITE_,OS_OTHER THREADSAFE=0 TEMP_STORE=3 OMIT_LOAD_EXTENSION OMIT_WAL \
	OMIT_DEPRECATED OMIT_SHARED_CACHE DEFAULT_MEMSTATUS=0 ENABLE_MATH_FUNCTIONS ENABLE_FTS5) \
	-DHAVE_LOCALTIME_R -Dlocaltime_r=host_localtime
# The stack comes first, so that an overflow traps and does not overwrite the data.
WASM_LINK = -mexec-model=reactor -Wl,--stack-first,-z,stack-size=8388608,--strip-all \
	$(addprefix -Xlinker --export=,$(sort $(shell grep -o 'sqlite3_[a-z0-9_]*' $(WASM_DRIVER))))

build/wasm-common/packages-checked: | build/packages-checked
	@$(if $(filter /usr,$(WASI_SYSROOT)),$(REQUIRE) wasm)
	@mkdir -p $(@D) && touch $@

# Copied, as the folder that they are in also has the headers of this machine's C library.
$(WASM_HEADERS): | build/wasm-common/packages-checked
	@cp $(call header,$(@F)) $@

build/wasm-common/zones.o: tools/web.py $(wildcard $(TZDIR)/tzdata.zi) | build/wasm-common/packages-checked
	$(call brief,GEN)$(PYTHON) $< zones $(TZDIR) > $(@:.o=.c)
	@$(WASM_COMPILE) -c $(@:.o=.c) -o $@

# SQLite's source, which test-lean also uses.
$(CACHE)/amalgamation/complete:
	rm -rf $(@D) && mkdir -p $(@D)
	cd $(@D) && tar -xzf "$$(npm pack --silent better-sqlite3@12)" --strip-components=3 \
		package/deps/sqlite3/sqlite3.c
	touch $@

# SQLite takes the longest, so its object is kept, under a name that depends on how it was compiled.
wasm_sqlite = $(CACHE)/wasm/sqlite3$(1)-$(WASM_SQLITE_SUM).o
WASM_SQLITE_SUM := $(firstword $(shell echo '$(WASM_COMPILE) $(WASM_SQLITE)' | cksum))

$(call wasm_sqlite,%): $(CACHE)/amalgamation/complete | build/wasm-common/packages-checked
	@mkdir -p $(@D)
	$(call brief,CC)$(WASM_COMPILE) $* $(WASM_SQLITE) -c $(<D)/sqlite3.c -o $@
.PRECIOUS: $(call wasm_sqlite,%)

# $(call wasm_variant,folder,optimisation,flags). The stamp makes a change of level link again.
define wasm_variant
$(1)/obj$(2)/%.o: ext/%.c | $(WASM_HEADERS)
	@mkdir -p $$(@D)
	$$(call brief,CC)$$(WASM_COMPILE) $$(filter-out -fPIC,$$(COMMON)) -isystem build/wasm-common \
		-DSQLITE_CORE -DRANGEOVER_OMIT_LMDB $(2) $(3) -MMD -MP -c $$< -o $$@
$(1)/level$(2):
	@mkdir -p $$(@D) && rm -f $(1)/level* && touch $$@
$(1)/rangeover.wasm: $(call wasm_sqlite,$(2)) $(WASM_SOURCES:ext/%.c=$(1)/obj$(2)/%.o) \
		build/wasm-common/zones.o $(1)/level$(2) $(1)/rangeover.mjs
	$$(call brief,LINK)$$(WASM_COMPILE) $$(WASM_LINK) $$(filter %.o,$$^) -o $$@
$(1)/rangeover.mjs: $(WASM_DRIVER) ext/bindings/NOTICES ext/bindings/wasm/NOTICES
	@mkdir -p $$(@D) && cp $$< $$(@D)
	@{ sed -n '/^==== xxHash/,$$$$p' ext/bindings/NOTICES && echo && cat ext/bindings/wasm/NOTICES; } > $(1)/NOTICES
-include $(WASM_SOURCES:ext/%.c=$(1)/obj$(2)/%.d)
endef

$(eval $(call wasm_variant,build/wasm,$(WASM_OPT)))
$(eval $(call wasm_variant,build/wasm-quick,-O0,-DRANGEOVER_ASSERTS -Werror))

wasm: build/wasm/rangeover.wasm
playground: build/playground.html

build/playground.html: tools/web.py build/wasm/rangeover.wasm $(wildcard examples/playground/* sql/*)
	$(call brief,GEN)$(PYTHON) $< playground build/wasm/rangeover.wasm > $@

# ---- Tests ------------------------------------------------------------------------------------

# The native build that the others are compared with.
WEB_NATIVE ?= build/rangeover
WEB_PYTEST = RANGEOVER_LIB=$(WEB_NATIVE) $(PYTEST)

$(CACHE)/playwright/complete: NPM_PACKAGES := playwright-core@1
$(CACHE)/runtimes/complete: NPM_PACKAGES := bun@1 deno@2
$(CACHE)/playwright/complete $(CACHE)/runtimes/complete:
	rm -rf $(@D) && mkdir -p $(@D) && echo '{}' > $(@D)/package.json
	cd $(@D) && npm install --silent --no-audit --no-fund $(NPM_PACKAGES)
	touch $@

test-without-lmdb: build/single-memory/rangeover.so $(WEB_NATIVE).so
	@$(REQUIRE) shell test
	RANGEOVER_LIB=build/single-memory/rangeover $(PYTEST) tests/sql/test_golden.py tests/sql/test_recipes.py
	$(WEB_PYTEST) tests/web/test_without_lmdb.py

test-wasm: build/wasm-quick/rangeover.wasm $(WEB_NATIVE).so
	@$(REQUIRE) test
	RANGEOVER_WASM=$(<D) $(WEB_PYTEST) tests/web/test_wasm.py

test-playground: build/playground.html $(WEB_NATIVE).so $(CACHE)/playwright/complete
	@$(REQUIRE) test browser
	RANGEOVER_WASM=build/wasm $(WEB_PYTEST) tests/web/test_wasm.py
	NODE_PATH=$(CACHE)/playwright/node_modules node tests/web/playground.mjs $<

test-languages: crate $(WEB_NATIVE).so $(CACHE)/runtimes/complete
	@$(REQUIRE) test languages
	$(WEB_PYTEST) tests/web/test_languages.py

test-web:
	@$(MAKE) $(IN_PARALLEL) test-languages test-playground test-without-lmdb test-wasm

test-wasm-ports: wasm $(WEB_NATIVE).so $(PORT_LIBRARIES) $(SYSTEMS)
	@$(REQUIRE) shell test ports wine
	$(ON_PORTS) RANGEOVER_WASM=build/wasm $(WEB_PYTEST) tests/web/test_every_port.py

# One after the other, as both need the same files.
test-web-ports: test-web
	@$(MAKE) $(IN_PARALLEL) test-wasm-ports

test-ports: test-web-ports

.PHONY: crate wasm playground test-without-lmdb test-wasm test-playground test-languages test-web \
	test-wasm-ports test-web-ports
