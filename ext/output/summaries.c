#include "output/summaries.h"

static void splice_sliders(Summaries *summaries, const Plan *plan, int64_t index, int64_t removed,
                           int64_t added) {
    for (size_t i = 0; summaries->sliders && i < plan->slider_count; i++)
        slider_spliced(&summaries->sliders[i], index, removed, added);
    for (size_t i = 0; summaries->fault_sliders && i < plan->slider_count; i++)
        slider_spliced(&summaries->fault_sliders[i], index, removed, added);
}

int summaries_inserted(Summaries *summaries, const Program *program, Cells cells, int64_t index) {
    const Plan *plan = &program->plan;
    splice_sliders(summaries, plan, index, 0, 1);
    for (size_t i = 0; summaries->trackers && i < plan->bags.count; i++)
        TRY(tracker_inserted(&summaries->trackers[i], &plan->bags.items[i].term, cells, index));
    return SQLITE_OK;
}

void summaries_removing(Summaries *summaries, const Program *program, Cells cells, int64_t index) {
    const Plan *plan = &program->plan;
    splice_sliders(summaries, plan, index, 1, 0);
    for (size_t i = 0; summaries->trackers && i < plan->bags.count; i++)
        tracker_removing(&summaries->trackers[i], &plan->bags.items[i].term, cells, index);
}

void summaries_spliced(Summaries *summaries, const Program *program, int64_t index, int64_t removed,
                       int64_t added) {
    const Plan *plan = &program->plan;
    if (removed == 0 && added == 0)
        return;
    splice_sliders(summaries, plan, index, removed, added);
    for (size_t i = 0; summaries->trackers && i < plan->bags.count; i++)
        tracker_spliced(&summaries->trackers[i], &plan->bags.items[i].term, index, removed, added);
}

static size_t sliders_bytes(const Slider *sliders, const Plan *plan) {
    size_t bytes = 0;
    for (size_t i = 0; sliders && i < plan->slider_count; i++)
        bytes += sizeof(Slider) + slider_bytes(&sliders[i]);
    return bytes;
}

size_t summaries_bytes(const Summaries *summaries, const Program *program) {
    const Plan *plan = &program->plan;
    size_t bytes = summaries->totals.bytes + sliders_bytes(summaries->sliders, plan) +
                   sliders_bytes(summaries->fault_sliders, plan);
    for (size_t i = 0; summaries->trackers && i < plan->bags.count; i++)
        bytes += tracker_bytes(&summaries->trackers[i]);
    return bytes;
}

static void sliders_free(Slider *sliders, const Plan *plan) {
    for (size_t i = 0; sliders && i < plan->slider_count; i++)
        slider_free(&sliders[i]);
    sqlite3_free(sliders);
}

void summaries_clear(Summaries *summaries, const Program *program) {
    const Plan *plan = &program->plan;
    for (size_t i = 0; summaries->sliders && i < plan->slider_count; i++)
        summaries->sliders[i].placed = false;
    sliders_free(summaries->fault_sliders, plan);
    for (size_t i = 0; summaries->trackers && i < plan->bags.count; i++)
        tracker_free(&summaries->trackers[i], &plan->bags.items[i].term);
    sqlite3_free(summaries->trackers);
    *summaries = (Summaries){.sliders = summaries->sliders};
}

void summaries_free(Summaries *summaries, const Program *program) {
    summaries_clear(summaries, program);
    sliders_free(summaries->sliders, &program->plan);
    summaries->sliders = NULL;
}
