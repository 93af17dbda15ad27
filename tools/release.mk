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

# A port is named as Node names its system and processor. Each has the compiler's target, the
# platform of its wheel, and the suffix that SQLite looks for.
port.linux-x64       := x86_64-linux-gnu.2.17    manylinux_2_17_x86_64  so
port.linux-arm64     := aarch64-linux-gnu.2.17   manylinux_2_17_aarch64 so
port.linux-arm       := arm-linux-gnueabihf.2.17 manylinux_2_17_armv7l  so
port.linuxmusl-x64   := x86_64-linux-musl        musllinux_1_2_x86_64   so
port.linuxmusl-arm64 := aarch64-linux-musl       musllinux_1_2_aarch64  so
port.darwin-x64      := x86_64-macos.11.0        macosx_11_0_x86_64     dylib
port.darwin-arm64    := aarch64-macos.11.0       macosx_11_0_arm64      dylib
port.win32-x64       := x86_64-w64-mingw32       win_amd64              dll

# PROCESSORS is another way to choose among the ports for glibc, with the names that uname gives.
ifdef PROCESSORS
PORTS ?= $(subst x86_64,linux-x64,$(subst aarch64,linux-arm64,$(PROCESSORS)))
endif
PORTS ?= $(sort $(patsubst port.%,%,$(filter port.%,$(.VARIABLES))))
PORT_OPT ?= -O3
# Any other level has a folder of its own, so that a quick build is never taken for a release.
OUT := $(if $(filter -O3,$(PORT_OPT)),build,build/quick$(PORT_OPT))

port_library = $(OUT)/ports/$(1)/rangeover.$(word 3,$(port.$(1)))
PORT_LIBRARIES := $(foreach port,$(PORTS),$(call port_library,$(port)))
PORT_HEADERS := $(addprefix build/ports/include/,sqlite3.h sqlite3ext.h xxhash.h)
LMDB_SOURCE := $(CACHE)/lmdb/libraries/liblmdb

# Debian's liblmdb.a cannot go into a shared library, so LMDB is compiled from Debian's source.
$(CACHE)/lmdb/complete:
	sh tools/debian-fetch.sh $(@D) source lmdb
	touch $@

# Zig is Clang together with the C libraries of each system.
$(CACHE)/zig/complete: REQUIREMENT := ziglang==0.14.1
$(CACHE)/hatchling/complete: REQUIREMENT := 'hatchling>=1.27'
$(CACHE)/zig/complete $(CACHE)/hatchling/complete:
	@$(REQUIRE) release
	rm -rf $(@D) && $(PYTHON) -m pip install --quiet --no-compile --target $(@D) $(REQUIREMENT)
	touch $@

# Not every ARMv7 has NEON, or all 32 registers for floats.
zig_target = -target $(word 1,$(port.$(1))) -mcpu=baseline$(if $(filter linux-arm,$(1)),-neon-d32)
# Zig would add traps for undefined behaviour, or take away LMDB's assertions, by the level.
zig_cc = $(CACHE)/zig/ziglang/zig cc $(call zig_target,$(1)) -fno-sanitize=undefined -UNDEBUG

# Zig's helpers for arithmetic come with slow versions of memcpy(), fma() and the like, which on Linux
# would be linked in place of the C library's. So the helpers are compiled again without those.
LEFT_TO_LIBC := mem[a-z]*|bcmp|ssp|clear_cache|stack_probe
LEFT_TO_LIBM := ceil|floor|round|trunc|sqrt|exp2?|log[0-9]*|sin|cos|sincos|tan|fabs|fm[a-z]*

$(CACHE)/zig/helpers/root.zig: $(CACHE)/zig/complete
	rm -rf $(@D) && mkdir $(@D) && cp -R $(<D)/ziglang/lib/compiler_rt $(@D)
	sed -i 's/\.hidden else \.default/.hidden else .hidden/' $(@D)/compiler_rt/common.zig
	sed -i 's/= linkage }/= linkage, .visibility = .hidden }/' $(@D)/compiler_rt/aarch64_outline_atomics.zig
	grep -Ev '/($(LEFT_TO_LIBC)|$(LEFT_TO_LIBM))\.zig' $(<D)/ziglang/lib/compiler_rt.zig > $@

$(CACHE)/zig/helpers/linux%.o: $(CACHE)/zig/helpers/root.zig
	$(call brief,CC)$(CACHE)/zig/ziglang/zig build-obj $(call zig_target,linux$*) -OReleaseFast -fPIC \
		-fstrip -fno-builtin -ffunction-sections -fdata-sections $< -femit-bin=$@

.PRECIOUS: $(CACHE)/zig/helpers/linux%.o

# These headers are the same for every system, unlike those in the folder that they come from.
$(PORT_HEADERS): | build/packages-checked
	@mkdir -p $(@D) && cp /usr/include/$(@F) $@

build/ports/mingw-checked:
	@$(REQUIRE) mingw
	@mkdir -p $(@D) && touch $@

# $(call port_rules,port). The single file is optimised as a whole, with no help from the linker.
# LMDB's symbols are hidden, so that a host's own LMDB neither sees nor replaces it.
define port_rules
$(OUT)/ports/$(1)/%: PORT_CC = $(call zig_cc,$(1))
$(OUT)/ports/$(1)/%.o: $(LMDB_SOURCE)/%.c | $(call port_compiler,$(1))
	@mkdir -p $$(@D)
	$$(call brief,CC)$$(PORT_CC) $$(PORT_OPT) -g0 -w -fPIC -fvisibility=hidden -c $$< -o $$@
$(call port_library,$(1)): build/rangeover.c $(OUT)/ports/$(1)/mdb.o $(OUT)/ports/$(1)/midl.o \
		$(if $(filter linux%,$(1)),$(CACHE)/zig/helpers/$(1).o) $(PORT_HEADERS)
	$$(call brief,CC)$$(PORT_CC) -shared -s $$(COMMON) -Wno-shadow $$(PORT_OPT) \
		-isystem build/ports/include -isystem $(LMDB_SOURCE) $$(filter %.c %.o,$$^) $$(PORT_LDFLAGS) -o $$@
wheel-$(1) library-$(1): $(call port_library,$(1))
endef
port_compiler = $(if $(filter win32-%,$(1)),build/ports/mingw-checked,$(CACHE)/zig/complete)
$(foreach port,$(PORTS),$(if $(port.$(port)),,$(error there is no port named $(port))))
$(foreach port,$(PORTS),$(eval $(call port_rules,$(port))))
$(LMDB_SOURCE)/mdb.c $(LMDB_SOURCE)/midl.c: $(CACHE)/lmdb/complete ;

$(OUT)/ports/linux%: PORT_LDFLAGS := -rtlib=none -lm -Wl,-z,defs,--gc-sections
$(OUT)/ports/darwin%: PORT_LDFLAGS := -Wl,-install_name,@rpath/rangeover.dylib
$(OUT)/ports/linux-arm/%: PORT_CC += -D_FILE_OFFSET_BITS=64
# Zig would first spend a minute on compiling the runtime that MinGW comes with.
$(OUT)/ports/win32-x64/%: PORT_CC = $(word 1,$(port.win32-x64))-gcc '-DRANGEOVER_API=__declspec(dllexport)'
$(OUT)/ports/win32-x64/%: PORT_LDFLAGS := -static

release: dist wheel npm $(PORTS:%=library-%)

wheel: $(PORTS:%=wheel-%)

$(PORTS:%=wheel-%): wheel-%: $(CACHE)/hatchling/complete
	RANGEOVER_PREBUILT=$(call port_library,$*) RANGEOVER_PLATFORM=$(word 2,$(port.$*)) \
		PYTHONPATH=$(CACHE)/hatchling $(PYTHON) -m hatchling build --target wheel --directory $(OUT)

$(PORTS:%=library-%): library-%:
	tar -czf $(OUT)/$(DIST)-$*.tar.gz -C $(OUT)/ports/$* $(notdir $(call port_library,$*)) \
		-C $(CURDIR)/include rangeover.h -C $(CURDIR)/ext/bindings NOTICES

# The checkout's package.json is for installs from source, which compile. This one has no script.
npm: $(PORT_LIBRARIES)
	@$(REQUIRE) release
	rm -rf $(OUT)/npm && mkdir -p $(OUT)/npm/ext/bindings $(PORTS:%=$(OUT)/npm/prebuilt/%)
	cp -R ext/bindings/node $(OUT)/npm/ext/bindings
	cp package.json README.md CHANGELOG.md ext/bindings/NOTICES $(OUT)/npm
	$(foreach port,$(PORTS),cp $(call port_library,$(port)) $(OUT)/npm/prebuilt/$(port) &&) true
	cd $(OUT)/npm && npm pkg delete scripts files os && npm pack --silent --pack-destination ..

.PHONY: install uninstall dist release wheel npm $(PORTS:%=wheel-%) $(PORTS:%=library-%)
