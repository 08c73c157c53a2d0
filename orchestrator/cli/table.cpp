#include "orchestrator/cli/table.hpp"

#include <cstdint>

#include "orchestrator/support/failure.hpp"
#include "proto/base/fd.hpp"

namespace cordon::cli {

std::string table(std::vector<Row> rows) {
    if (rows.size() == 1) return {};
    std::vector<size_t> widths(rows.front().size());
    for (Row& row : rows) {
        for (size_t i = 0; i < row.size(); ++i) {
            widths.at(i) = std::max(widths.at(i), (row.at(i) = printable(row.at(i))).size());
        }
    }
    std::string text;
    for (Row& row : rows) {
        for (size_t i = 0; i + 1 < row.size(); ++i) row.at(i).resize(widths.at(i), ' ');
        text += join(row, "  ") + "\n";
    }
    return text;
}

std::string rough_duration(std::chrono::milliseconds length) {
    const int64_t seconds = length.count() / 1000;
    return seconds < 120    ? concat(seconds, "s")
           : seconds < 7200 ? concat(seconds / 60, "m")
                            : concat(seconds / 3600, "h");
}

int print(std::string_view text) {
    or_throw(write_all(STDOUT_FILENO, text));
    return 0;
}

}  // namespace cordon::cli
