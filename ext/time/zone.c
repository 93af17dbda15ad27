#include "time/zone.h"

#include "base/sort.h"

bool zone_varies(const Zone *zone) {
    return zone && (zone->change_count || (zone->has_rule && zone->rule.has_summer));
}

static size_t changes_by(const Zone *zone, Wide time) {
    size_t low = 0;
    SKIP_WHILE(low, zone->change_count, zone->changes[low].at <= time);
    return low;
}

static ZoneSpan span_at(const Zone *zone, Wide time) {
    if (!zone)
        return (ZoneSpan){.until = FOR_EVER};
    size_t past = changes_by(zone, time);
    bool is_last = past == zone->change_count;
    if (is_last && zone->has_rule)
        return zone_rule_span(&zone->rule, time);
    return (ZoneSpan){.offset = past ? zone->changes[past - 1].offset : zone->first_offset,
                      .until = is_last ? FOR_EVER : zone->changes[past].at};
}

int32_t zone_offset(const Zone *zone, Wide time) {
    return span_at(zone, time).offset;
}

typedef struct {
    int32_t highest, fall;
} Falls;

static void note_offset(Falls *falls, int32_t offset) {
    falls->highest = (int32_t)wide_max(falls->highest, offset);
    falls->fall = (int32_t)wide_max(falls->fall, falls->highest - offset);
}

int32_t zone_greatest_fall(const Zone *zone) {
    if (!zone_varies(zone))
        return 0;
    Falls falls = {zone->first_offset, 0};
    for (size_t i = 0; i < zone->change_count; i++)
        note_offset(&falls, zone->changes[i].offset);
    if (zone->has_rule)
        note_offset(&falls, zone->rule.standard_offset);
    if (zone->has_rule && zone->rule.has_summer) {
        note_offset(&falls, zone->rule.summer_offset);
        note_offset(&falls, zone->rule.standard_offset);
    }
    return falls.fall;
}

/* Visits each span of one offset that is near enough to hold the local time. */
Occurrences zone_occurrences(const Zone *zone, Wide local) {
    Occurrences found = {0};
    bool reached = false;
    for (Wide from = local - MAX_ZONE_OFFSET; from <= local + MAX_ZONE_OFFSET;) {
        ZoneSpan span = span_at(zone, from);
        Wide time = local - span.offset;
        if (time < span.until && !reached) {
            found.first = found.last = wide_max(from, time);
            reached = true;
        }
        if (time >= from && time < span.until) {
            if (found.count++ == 0)
                found.first = time;
            found.last = time;
        }
        from = span.until;
    }
    return found;
}
