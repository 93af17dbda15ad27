# make test-ports     the files of a release, on every port that can run on x86-64 Linux
# make test-release   only those tests of them that need no other system
# make test-windows   a quick build for Windows, and a sample of its tests under wine
#
# PORTS and PORT_OPT, of release.mk, choose the ports and how well they are optimised.

ON_PORTS = RANGEOVER_RELEASE=$(OUT) RANGEOVER_PORTS='$(PORTS)'

# ---- The systems to test on -------------------------------------------------------------------

system.linux-x64 := glibc-2.17
system.linux-arm64 := debian-arm64
system.linux-arm := debian-armhf
system.linuxmusl-x64 := shell-linuxmusl-x64
system.linuxmusl-arm64 := shell-linuxmusl-arm64
system.win32-x64 := windows

SYSTEMS := $(foreach port,$(PORTS),$(system.$(port):%=$(CACHE)/%/complete))
# Debian has no package of micromamba, so `make setup` cannot install it.
CONDA = $(if $(shell command -v micromamba),,$(error these tests need micromamba on the PATH)) \
	micromamba create --yes --quiet --prefix $(@D) --override-channels --channel conda-forge

$(CACHE)/debian-%/complete:
	sh tools/debian-fetch.sh $(@D) $* python3 sqlite3
	touch $@

# Run by hand, that glibc's loader gives Python no standard streams. So the programs are made to name it.
$(CACHE)/glibc-2.17/complete:
	rm -rf $(@D) && CONDA_OVERRIDE_GLIBC=2.17 $(CONDA) --always-copy \
		sysroot_linux-64=2.17 python=3.12 'sqlite>=3.40' patchelf
	cd $(@D) && bin/patchelf --set-interpreter $(@D)/x86_64-conda-linux-gnu/sysroot/lib64/ld-linux-x86-64.so.2 \
		bin/python3.12 bin/sqlite3
	touch $@

# Python 3.12 needs calls that wine 8 lacks.
# On Linux, micromamba puts the packages that suit every system where Linux's Python would look.
$(CACHE)/windows/complete:
	rm -rf $(@D) && $(CONDA) --platform win-64 python=3.11 sqlite pip pytest python-tzdata
	[ ! -d $(@D)/lib ] || { mv $(@D)/lib/*/site-packages/* $(@D)/Lib/site-packages && rm -r $(@D)/lib; }
	touch $@

# Debian has musl, but no program that uses it. So SQLite's shell is compiled for it.
$(CACHE)/sqlite-source/complete:
	@$(REQUIRE) ports
	sh tools/debian-fetch.sh $(@D) source sqlite3
	cd $(@D) && $(MAKE) --silent -j1 -f Makefile.linux-gcc TOP=. sqlite3.c shell.c >/dev/null
	touch $@

# Zig's own way to link a program to musl dynamically hangs, so this calls its linker.
$(CACHE)/shell-linuxmusl-%/complete: $(CACHE)/sqlite-source/complete $(CACHE)/zig/helpers/linuxmusl-%.o
	mkdir -p $(@D) && sh tools/debian-fetch.sh $(@D) $(subst x64,amd64,$*) musl-dev
	cd $(@D) && $(call zig_cc,linuxmusl-$*) -O0 -g0 -w -fPIC -DSQLITE_ENABLE_MATH_FUNCTIONS -DSQLITE_ENABLE_FTS5 \
		-c $(<D)/sqlite3.c && $(call zig_cc,linuxmusl-$*) -O0 -g0 -w -fPIC -c $(<D)/shell.c
	cd $(@D) && find lib usr/lib -type f -path '*-linux-musl/libc.so' -exec cp {} . ';'
	cd $(@D) && $(CACHE)/zig/ziglang/zig ld.lld -pie --gc-sections sqlite3.o shell.o $(word 2,$^) \
		$(addprefix usr/lib/*-linux-musl/,Scrt1.o crti.o crtn.o) -L. -lc -o sqlite3
	touch $@

# ---- The tests --------------------------------------------------------------------------------

test-release: extension release test-packages-checked
	$(ON_PORTS) RANGEOVER_LIB=build/rangeover $(PYTEST) tests/release/test_prebuilt.py

test-systems: extension wheel $(SYSTEMS) test-packages-checked
	@$(REQUIRE) ports wine
	$(ON_PORTS) RANGEOVER_LIB=build/rangeover $(PYTEST) tests/release/test_ports.py

# These run in Windows' own Python, and with its sqlite3.exe.
test-wine: wheel-win32-x64 $(CACHE)/windows/complete
	@$(REQUIRE) wine
	$(ON_PORTS) RANGEOVER_LIB=$(OUT)/ports/win32-x64/rangeover RANGEOVER_SHELL=sqlite3.exe \
		sh tools/wine.sh python.exe -m pytest -q -rfEs -p no:cacheprovider --basetemp=$(OUT)/ports/wine-tmp \
		tests/release/test_windows.py $(call sample,tests/sql/test_golden.py,tests/sql)

test-windows:
	@$(MAKE) $(IN_PARALLEL) PORTS=win32-x64 PORT_OPT=-O0 QUICK=1 test-wine

test-ports:
	@$(MAKE) $(IN_PARALLEL) test-release test-systems $(if $(filter win32-x64,$(PORTS)),test-wine)

.PHONY: test-ports test-release test-systems test-wine test-windows
