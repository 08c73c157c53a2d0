#include "orchestrator/workspace/diff.hpp"

#include <unordered_map>

#include "orchestrator/support/digest.hpp"
#include "orchestrator/workspace/dtl.hpp"

namespace cordon {
namespace {

using Lines = std::vector<std::string_view>;

constexpr size_t context_lines = 3;

struct Line {
    char sign;
    std::string_view text;
};

Lines lines_of(std::string_view text) {
    Lines lines;
    while (!text.empty()) {
        lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
        text.remove_prefix(lines.back().size());
    }
    return lines;
}

// What a dtl::Diff compares. Equal lines have equal numbers, which are quicker to compare than text.
std::vector<uint32_t> numbered(std::span<const std::string_view> lines,
                               std::unordered_map<std::string_view, uint32_t>& numbers) {
    std::vector<uint32_t> all;
    all.reserve(lines.size());
    for (const std::string_view line : lines)
        all.push_back(numbers.emplace(line, static_cast<uint32_t>(numbers.size())).first->second);
    return all;
}

// Where finding the shortest edit could take too long, all is replaced.
void align(std::span<const std::string_view> before, std::span<const std::string_view> after,
           std::vector<Line>& lines) {
    constexpr size_t most_lines = 200'000;
    if (before.empty() || after.empty() || before.size() + after.size() > most_lines) {
        for (const std::string_view text : before) lines.push_back({'-', text});
        for (const std::string_view text : after) lines.push_back({'+', text});
        return;
    }
    std::unordered_map<std::string_view, uint32_t> numbers;
    const std::vector<uint32_t> earlier = numbered(before, numbers);
    dtl::Diff<uint32_t> diff(earlier, numbered(after, numbers));
    diff.compose();
    // Within a run of changes, the removed lines come first.
    std::vector<Line> added;
    size_t i = 0;
    size_t j = 0;
    for (const auto& [number, edit] : diff.getSes().getSequence()) {
        if (edit.type == dtl::SES_ADD) added.push_back({'+', after[j++]});
        if (edit.type == dtl::SES_DELETE) lines.push_back({'-', before[i++]});
        if (edit.type != dtl::SES_COMMON) continue;
        lines.insert(lines.end(), added.begin(), added.end());
        added.clear();
        lines.push_back({' ', before[i++]});
        ++j;
    }
    lines.insert(lines.end(), added.begin(), added.end());
}

std::vector<Line> compare(const Lines& before, const Lines& after) {
    const auto start = static_cast<size_t>(std::ranges::mismatch(before, after).in1 - before.begin());
    size_t end = 0;
    while (start + end < std::min(before.size(), after.size()) &&
           before[before.size() - 1 - end] == after[after.size() - 1 - end])
        ++end;
    std::vector<Line> lines;
    for (const std::string_view text : std::span(before).first(start)) lines.push_back({' ', text});
    align(std::span(before).subspan(start, before.size() - start - end),
          std::span(after).subspan(start, after.size() - start - end), lines);
    for (const std::string_view text : std::span(before).last(end)) lines.push_back({' ', text});
    return lines;
}

void show(const Line& line, std::vector<std::string>& shown) {
    std::string text(1, line.sign);
    std::string_view rest = line.text.substr(0, line.text.find('\n'));
    for (size_t tab = 0; (tab = rest.find('\t')) != std::string_view::npos; rest.remove_prefix(tab + 1))
        text += printable(rest.substr(0, tab)) + '\t';
    shown.push_back(text + printable(rest));
    if (!line.text.ends_with('\n')) shown.emplace_back("\\ no line break at the end");
}

void show_hunks(const std::vector<Line>& lines, std::vector<std::string>& shown) {
    std::vector<bool> is_near(lines.size());
    for (size_t i = 0; i < lines.size(); ++i) {
        if (lines[i].sign == ' ') continue;
        for (size_t near = i - std::min(i, context_lines);
             near < std::min(lines.size(), i + context_lines + 1); ++near)
            is_near[near] = true;
    }
    std::array<size_t, 2> passed{};
    for (size_t i = 0; i < lines.size();) {
        const bool is_hunk = is_near[i];
        const std::array<size_t, 2> start = passed;
        const size_t header = shown.size();
        if (is_hunk) shown.emplace_back();
        for (; i < lines.size() && is_near[i] == is_hunk; ++i) {
            passed[0] += lines[i].sign != '+' ? 1 : 0;
            passed[1] += lines[i].sign != '-' ? 1 : 0;
            if (is_hunk) show(lines[i], shown);
        }
        const auto range = [&](size_t side) {
            const size_t count = passed.at(side) - start.at(side);
            return concat(start.at(side) + std::min<size_t>(count, 1), ",", count);
        };
        if (is_hunk) shown[header] = concat("@@ -", range(0), " +", range(1), " @@");
    }
}

// A shell runs a script that has a NUL in it, so a short one is still shown.
bool is_binary(const Node* node) {
    constexpr size_t longest_shown = 4096;
    return node != nullptr && node->bytes.size() > longest_shown && contains(node->bytes, '\0');
}

std::string describe_node(const Node& node) {
    if (S_ISLNK(node.mode)) return "link to " + printable(node.bytes);
    const std::string mode = concat((node.mode >> 6U) & 7U, (node.mode >> 3U) & 7U, node.mode & 7U);
    if (!is_binary(&node)) return concat(node.is_folder() ? "folder" : "file", ", mode ", mode);
    return concat("binary file, not shown, mode ", mode, ", ", node.bytes.size(), " bytes, SHA-256 ",
                  sha256_hex(node.bytes));
}

Lines text_of(const Node* node) {
    return node != nullptr && S_ISREG(node->mode) && !is_binary(node) ? lines_of(node->bytes) : Lines();
}

}  // namespace

std::vector<std::string> hunks_between(std::string_view before, std::string_view after) {
    std::vector<std::string> shown;
    show_hunks(compare(lines_of(before), lines_of(after)), shown);
    return shown;
}

std::vector<std::string> describe_difference(const Node* before, const Node* after) {
    std::vector<std::string> shown;
    const std::string was = before != nullptr ? describe_node(*before) : "";
    const std::string is = after != nullptr ? describe_node(*after) : "";
    if (was != is && !was.empty()) shown.push_back("\\ was: " + was);
    if (was != is && !is.empty()) shown.push_back("\\ now: " + is);
    show_hunks(compare(text_of(before), text_of(after)), shown);
    return shown;
}

}  // namespace cordon
