#include "orchestrator/workspace/undo/outcome.hpp"

#include "proto/json/field.hpp"

namespace cordon::undo {
namespace {

Json step_or_null(uint64_t id) {
    return id != 0 ? Json::count(id) : Json();
}

}  // namespace

void Outcome::add(const Outcome& later) {
    if (first_step == 0) first_step = later.first_step;
    step = std::max(step, later.step);
    for (uint64_t Outcome::* count : {&Outcome::added, &Outcome::modified, &Outcome::removed,
                                      &Outcome::destroyed, &Outcome::saved_bytes, &Outcome::unsaved_count}) {
        this->*count += later.*count;
    }
    for (const std::string& path : later.unsaved) {
        if (unsaved.size() < most_unsaved_paths && !contains(unsaved, path)) unsaved.push_back(path);
    }
}

Json to_json(const Outcome& outcome) {
    return Json::object()
        .set("step", step_or_null(outcome.step))
        .set("firstStep", step_or_null(outcome.first_step))
        .set("added", Json::count(outcome.added))
        .set("modified", Json::count(outcome.modified))
        .set("removed", Json::count(outcome.removed))
        .set("unsaved", Json::list(outcome.unsaved))
        .set("unsavedCount", Json::count(outcome.unsaved_count));
}

std::string encode(const Report& report) {
    return to_text(to_json(report.outcome)
                       .set("destroyed", Json::count(report.outcome.destroyed))
                       .set("savedBytes", Json::count(report.outcome.saved_bytes))
                       .set("notice", Json::bytes(report.notice))
                       .set("last", Json::boolean(report.is_last)));
}

Result<Report> decode_report(std::string_view text) {
    Document document(TRY(parse_json(text, "the recorder's report")), "the recorder's report");
    const Field root = document.root();
    const auto read = [&](std::string_view key) {
        return root[key].is(Json::Kind::null) ? 0 : root[key].integer(0, INT64_MAX);
    };
    Report report{root["notice"].bytes(),
                  {read("firstStep"), read("step"), read("added"), read("modified"), read("removed"),
                   read("destroyed"), read("savedBytes"), read("unsavedCount"), root["unsaved"].texts()},
                  root["last"].boolean()};
    TRY(document.status());
    return report;
}

}  // namespace cordon::undo
