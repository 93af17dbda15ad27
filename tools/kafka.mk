# make kafka         build/rangeover-kafka, which needs librdkafka
# make kafka-demo    show it at work, on a broker of its own
# make test-kafka    test it against that broker, which needs Java and Maven
# make bench-kafka   compare a worker with a consumer that discards its messages

KAFKA_SOURCES := $(sort $(wildcard ext/connectors/kafka/*.c))
KAFKA_OBJECTS := $(KAFKA_SOURCES:ext/connectors/kafka/%.c=build/kafka/obj/%.o)

# The connector sees the public header, and none of the library's own.
KAFKA_FLAGS = $(filter-out -Iext,$(COMMON)) $(CPPFLAGS) $(CFLAGS)

kafka: build/rangeover-kafka

build/kafka/packages-checked: | build/packages-checked
	@$(REQUIRE) kafka
	@mkdir -p $(@D)/obj && touch $@

build/kafka/obj/%.o: ext/connectors/kafka/%.c | build/kafka/packages-checked
	$(call brief,CC)$(CC) $(KAFKA_FLAGS) -MMD -MP -c $< -o $@

build/rangeover-kafka: $(KAFKA_OBJECTS) build/librangeover.a
	$(call brief,LINK)$(CC) $(KAFKA_FLAGS) $(LDFLAGS) $^ -pthread -lrdkafka -lsqlite3 $(LIBS) -o $@

-include $(KAFKA_OBJECTS:.o=.d)

# `make install` includes the connector where librdkafka is present.
install-kafka: all
	@if $(REQUIRE) kafka 2>/dev/null; then \
		$(MAKE) --no-print-directory kafka && install -d "$(DESTDIR)$(BINDIR)" && \
		install -m 755 build/rangeover-kafka "$(DESTDIR)$(BINDIR)"; \
	else echo "rangeover-kafka was left out, as librdkafka is not installed"; fi

# ---- With a real broker -----------------------------------------------------------------------

broker-packages-checked:
	@$(REQUIRE) kafka broker

build/kafka/broker/complete: tests/kafka/pom.xml | broker-packages-checked
	rm -rf $(@D)
	mvn --batch-mode --quiet --file $< dependency:copy-dependencies -DoutputDirectory="$(CURDIR)/$(@D)"
	@touch $@

build/kafka/interrupt.so: tests/kafka/interrupt.c | build/kafka/packages-checked
	$(call brief,LINK)$(CC) -shared $(KAFKA_FLAGS) $(LDFLAGS) $< -ldl -o $@

build/kafka/discard: tests/kafka/discard.c | build/kafka/packages-checked
	$(call brief,LINK)$(CC) $(KAFKA_FLAGS) $(LDFLAGS) $< -lrdkafka -o $@

# The test of `group.protocol = consumer` needs a later librdkafka than many systems have. It is
# taken from conda-forge where micromamba is installed.
LATER_LIBRDKAFKA := $(if $(shell command -v micromamba),$(CACHE)/librdkafka/lib/librdkafka.so.1)

$(CACHE)/librdkafka/lib/librdkafka.so.1:
	rm -rf $(CACHE)/librdkafka
	micromamba create --yes --quiet --prefix $(CACHE)/librdkafka --channel conda-forge 'librdkafka>=2.12'

test-kafka: kafka extension build/kafka/broker/complete build/kafka/interrupt.so $(LATER_LIBRDKAFKA)
	@$(REQUIRE) test
	RANGEOVER_LIB=build/rangeover RANGEOVER_LIBRDKAFKA=$(LATER_LIBRDKAFKA) $(PYTEST) tests/kafka

kafka-demo: kafka build/kafka/broker/complete
	@PYTHONPATH=tests $(PYTHON) -m kafka.demo

bench-kafka: kafka build/kafka/broker/complete build/kafka/discard
	@PYTHONPATH=tests $(PYTHON) -m kafka.bench

.PHONY: kafka install-kafka broker-packages-checked test-kafka kafka-demo bench-kafka
