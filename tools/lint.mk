# Formatting and linters cover all code; the type check leaves the tests out.

C_FILES = $(sort $(shell find examples ext include tests -name '*.[ch]' -not -path '*/node_modules/*'))

lint: lint-layers lint-format lint-tidy lint-scripts

lint-format:
	@$(REQUIRE) lint
	@clang-format --dry-run --Werror $(C_FILES)

# The steps that the static analyser takes in a function. Its default, 225000, takes six times as long.
ANALYSER_STEPS ?= 20000

lint-tidy:
	@$(REQUIRE) lint kafka
	@printf '%s\n' $(filter %.c,$(C_FILES)) | \
		xargs -P $(JOBS) -I {} clang-tidy --quiet {} -- $(COMMON) $(CPPFLAGS) -DRANGEOVER_ASSERTS -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=$(ANALYSER_STEPS)

lint-scripts:
	@$(REQUIRE) lint
	flake8
	mypy --strict --cache-dir build/mypy ext/bindings/python $(wildcard tools/*.py)
	shellcheck $(wildcard .ci/run tools/*.sh)

lint-layers:
	@$(PYTHON) tools/layers.py ext

format:
	@clang-format -i $(C_FILES)

.PHONY: lint lint-format lint-tidy lint-scripts lint-layers format
