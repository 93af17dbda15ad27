# Installing, and the packages that others install from.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include

DIST := sqlite-rangeover-$(VERSION)
DIST_FILES := $(wildcard Makefile README.md CHANGELOG.md package.json pyproject.toml pytest.ini \
	.clang-format .clang-tidy .flake8 docs examples ext include sql tests tools)
LEFTOVERS := __pycache__ .hypothesis .mypy_cache .pytest_cache node_modules

install: all install-kafka
	install -d "$(DESTDIR)$(LIBDIR)/pkgconfig" "$(DESTDIR)$(INCLUDEDIR)"
	install -m 755 build/rangeover.so "$(DESTDIR)$(LIBDIR)"
	$(if $(MACOS),ln -sf rangeover.so "$(DESTDIR)$(LIBDIR)/rangeover.dylib")
	install -m 644 build/librangeover.a "$(DESTDIR)$(LIBDIR)"
	install -m 644 include/rangeover.h "$(DESTDIR)$(INCLUDEDIR)"
	sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@INCLUDEDIR@|$(INCLUDEDIR)|' \
		-e 's|@VERSION@|$(VERSION)|' -e 's|@LIBS@|$(strip $(if $(BREW),-L$(BREW)/lib) $(LIBS))|' \
		tools/rangeover.pc.in > "$(DESTDIR)$(LIBDIR)/pkgconfig/rangeover.pc"
	chmod 644 "$(DESTDIR)$(LIBDIR)/pkgconfig/rangeover.pc"

uninstall:
	rm -f "$(DESTDIR)$(LIBDIR)/rangeover.so" "$(DESTDIR)$(LIBDIR)/rangeover.dylib" \
		"$(DESTDIR)$(LIBDIR)/librangeover.a" "$(DESTDIR)$(LIBDIR)/pkgconfig/rangeover.pc" \
		"$(DESTDIR)$(INCLUDEDIR)/rangeover.h" "$(DESTDIR)$(BINDIR)/rangeover-kafka"

# Made from the files rather than from git, so that it works in an unpacked tarball too.
dist:
	rm -rf build/$(DIST) && mkdir -p build/$(DIST)
	cp -R $(DIST_FILES) build/$(DIST)
	tar -C build $(LEFTOVERS:%=--exclude=%) -czf build/$(DIST).tar.gz $(DIST)
	rm -rf build/$(DIST)

# ---- Packages that need no compiler and no LMDB, built on Debian or Ubuntu --------------------

PROCESSORS ?= x86_64 aarch64
PREBUILT := $(PROCESSORS:%=build/prebuilt/%/rangeover.so)

node_name = $(subst x86_64,x64,$(subst aarch64,arm64,$(1)))
FOREIGN := $(filter-out $(shell uname -m),x86_64 aarch64)

# Debian's liblmdb.a cannot go into a shared library, so LMDB is compiled from Debian's source.
$(CACHE)/lmdb/complete:
	sh tools/debian-fetch.sh $(@D) source lmdb
	touch $@

$(CACHE)/auditwheel/complete:
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet 'auditwheel>=6.2' patchelf
	touch $@

build/release-checked:
	@$(REQUIRE) release $(if $(filter $(FOREIGN),$(PROCESSORS)),cross)
	@mkdir -p $(@D) && touch $@

# Its symbols are hidden, so that a host's own LMDB neither sees nor replaces it.
build/prebuilt/%/lmdb.o: $(CACHE)/lmdb/complete | build/release-checked
	@mkdir -p $(@D)
	$(call brief,CC)$(CC) -r -nostdlib -O2 -fPIC -fvisibility=hidden -pthread \
		$(addprefix $(<D)/libraries/liblmdb/,mdb.c midl.c) -o $@

$(PREBUILT): %/rangeover.so: %/lmdb.o
$(PREBUILT): LIBS := -lm
$(PREBUILT): override LDFLAGS += -s -Wl,-z,defs

# This machine's package is linked from the very objects that the tests have run on.
build/prebuilt/$(shell uname -m)/rangeover.so: $(call objects_of,build)
	$(call brief,LINK)$(CC) -shared $(COMMON) $(CFLAGS) $(LTO) $(LDFLAGS) $^ $(LIBS) -o $@

# The headers of SQLite, LMDB and xxHash are the same for every processor.
define cross_variant
$(call variant,build/prebuilt/$(1),$(LTO) -g0 -idirafter /usr/include)
build/prebuilt/$(1)/%: override CC := $(1)-linux-gnu-gcc
$(call objects_of,build/prebuilt/$(1)): | build/release-checked
endef
$(foreach processor,$(FOREIGN),$(eval $(call cross_variant,$(processor))))

wheel: $(PROCESSORS:%=wheel-%)

# auditwheel checks what the library needs, and tags the wheel with the oldest glibc that has it.
wheel-x86_64 wheel-aarch64: wheel-%: build/prebuilt/%/rangeover.so $(CACHE)/auditwheel/complete
	rm -f $(<D)/*.whl build/*_$*.whl
	RANGEOVER_PREBUILT=$(abspath $<) $(CACHE)/auditwheel/bin/pip wheel --quiet --wheel-dir $(<D) .
	PATH="$(CACHE)/auditwheel/bin:$$PATH" auditwheel repair --wheel-dir build $(<D)/*.whl

# The checkout's package.json is for installs from source, which compile. This one has no script.
npm: $(PREBUILT)
	rm -rf build/npm && mkdir -p build/npm/ext/bindings
	cp -R ext/bindings/node build/npm/ext/bindings
	cp package.json README.md CHANGELOG.md ext/bindings/NOTICES build/npm
	$(foreach processor,$(PROCESSORS),install -D build/prebuilt/$(processor)/rangeover.so \
		build/npm/prebuilt/linux-$(call node_name,$(processor))/rangeover.so &&) true
	cd build/npm && npm pkg delete scripts files os && npm pkg set 'os[]=linux' 'libc[]=glibc' \
		$(foreach processor,$(PROCESSORS),'cpu[]=$(call node_name,$(processor))')
	cd build/npm && npm pack --silent --pack-destination ..

.PHONY: install uninstall dist wheel wheel-x86_64 wheel-aarch64 npm
