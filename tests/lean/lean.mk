# make test-lean   behaviour on a SQLite that is built with all of its recommended options, several
#                  of which take routines away from extensions. It needs npm, for SQLite's source.

RECOMMENDED := DQS=0 THREADSAFE=0 DEFAULT_MEMSTATUS=0 DEFAULT_WAL_SYNCHRONOUS=1 \
	LIKE_DOESNT_MATCH_BLOBS MAX_EXPR_DEPTH=0 OMIT_DECLTYPE OMIT_DEPRECATED OMIT_PROGRESS_CALLBACK \
	OMIT_SHARED_CACHE USE_ALLOCA OMIT_AUTOINIT STRICT_SUBTYPE=1

# The last three options only add what the tests' own SQL uses.
build/lean/libsqlite3.so.0: tests/lean/omitted.c $(CACHE)/amalgamation/complete
	@mkdir -p $(@D)
	$(call brief,LINK)$(CC) -shared -fPIC -Wl,-soname,$(@F) $(CACHE)/amalgamation/sqlite3.c $< -lm -o $@ \
		$(addprefix -DSQLITE_,$(RECOMMENDED) ENABLE_MATH_FUNCTIONS ENABLE_FTS5 ENABLE_DBSTAT_VTAB)

test-lean: small build/lean/libsqlite3.so.0 test-packages-checked
	RANGEOVER_LIB=build/small/rangeover RANGEOVER_SEEDS=0.1 PYTHONPATH=tests/lean \
		$(PYTEST) -p lean_sqlite $(BEHAVIOUR) --ignore tests/sql/test_golden.py

.PHONY: test-lean
