// What a run has changed, as its recorder reports it.
#pragma once

#include <vector>

#include "proto/json/value.hpp"

namespace cordon::undo {

struct Outcome {
    uint64_t first_step = 0, step = 0;  // 0 if there is none
    uint64_t added = 0, modified = 0, removed = 0;
    uint64_t destroyed = 0;  // files whose content was removed or overwritten
    uint64_t saved_bytes = 0;
    uint64_t unsaved_count = 0;
    std::vector<std::string> unsaved;  // the first few paths, relative to the workspace

    void add(const Outcome& later);
};

inline constexpr size_t most_unsaved_paths = 10;

struct Report {
    std::string notice;  // for the user, at once; then there is no outcome
    Outcome outcome;     // since the last one
    bool is_last = false;
};

inline constexpr size_t report_limit = size_t{128} << 10U;

std::string encode(const Report& report);
Result<Report> decode_report(std::string_view text);

// As the result has it.
Json to_json(const Outcome& outcome);

}  // namespace cordon::undo
