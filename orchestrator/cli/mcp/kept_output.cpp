#include "orchestrator/cli/mcp/kept_output.hpp"

#include <array>

#include "orchestrator/cli/mcp/excerpt.hpp"
#include "orchestrator/support/failure.hpp"

namespace cordon::cli::mcp {
namespace {

struct KeptStretch {
    uint64_t offset;
    std::string_view bytes;
};

// What is kept of the start and of the end, from `offset` on.
std::array<KeptStretch, 2> stretches_from(const KeptOutput& output, uint64_t offset) {
    if (offset > output.size()) throw Failure("that output has only ", output.size(), " bytes");
    std::array<KeptStretch, 2> both{
        {{0, output.start()}, {output.size() - output.end().size(), output.end()}}};
    for (KeptStretch& each : both) {
        const uint64_t passed = std::min<uint64_t>(offset - std::min(offset, each.offset), each.bytes.size());
        each = {each.offset + passed, each.bytes.substr(passed)};
    }
    return both;
}

std::string describe_lost_middle(const KeptOutput& output) {
    return concat("the ", output.lost(), " bytes from offset ", output.start().size(),
                  " were not kept; to have all of so long an output, send it to a file");
}

}  // namespace

void KeptOutput::add(std::string_view bytes) {
    size_ += bytes.size();
    if (size_ <= limit_) {
        start_ += bytes;
        return;
    }
    const size_t half = limit_ - (limit_ / 2);
    const size_t for_start = std::min(half - std::min(half, start_.size()), bytes.size());
    if (start_.size() > half) end_ = start_.substr(half);
    start_.resize(std::min(half, start_.size()));
    start_ += bytes.substr(0, for_start);
    end_ += bytes.substr(for_start);
    if (end_.size() > limit_) end_.erase(0, end_.size() - (limit_ / 2));
}

std::string_view KeptOutput::end() const {
    return std::string_view(end_).substr(end_.size() - std::min(end_.size(), limit_ / 2));
}

OutputShelf::Shown OutputShelf::show(KeptOutput output, std::string_view name, size_t room) {
    const bool is_whole = output.lost() == 0;
    if (is_whole && fitting_start(output.start(), room).size() == output.size())
        return {legible(output.start())};

    // The end says how it went, so it gets more.
    const std::string_view start = fitting_start(output.start(), room / 3);
    std::string text = legible(start);
    const std::string_view end =
        fitting_end(is_whole ? output.start().substr(start.size()) : output.end(), room - text.size());
    const std::string last_part = legible(end);
    std::string remark = concat(output.size() - start.size() - end.size(), " of the ", output.size(),
                                " bytes of ", name, " are left out here");
    const std::string loss = is_whole ? "" : "; " + describe_lost_middle(output);
    const size_t offset = start.size();
    const uint64_t id = put(std::move(output));
    add_remark(text, concat(remark, R"(; call read_output with {"id": )", id, R"(, "offset": )", offset,
                            R"(}, and add "find" to search them)", loss));
    return {text + last_part, true};
}

uint64_t OutputShelf::put(KeptOutput output) {
    constexpr size_t most_outputs = 100;
    constexpr uint64_t most_bytes = uint64_t{128} << 20U;
    outputs_.emplace(++last_id_, std::move(output));
    const auto is_overfull = [&] {
        uint64_t bytes = 0;
        for (const auto& [id, each] : outputs_) bytes += each.size() - each.lost();
        return outputs_.size() > most_outputs || bytes > most_bytes;
    };
    while (outputs_.size() > 1 && is_overfull()) outputs_.erase(outputs_.begin());
    return last_id_;
}

const KeptOutput& OutputShelf::at(uint64_t id) const {
    const auto found = outputs_.find(id);
    if (found != outputs_.end()) return found->second;
    throw Failure("output ", id, id <= last_id_ ? " has made room for newer ones" : " does not exist");
}

std::string OutputShelf::page(uint64_t id, uint64_t offset) const {
    const KeptOutput& output = at(id);
    const auto [start, end] = stretches_from(output, offset);
    const KeptStretch& rest = start.bytes.empty() ? end : start;
    std::string text;
    if (rest.offset > offset) add_remark(text, describe_lost_middle(output));
    const std::string_view piece = fitting_start(rest.bytes, page_size);
    text += legible(piece);
    if (const uint64_t next = rest.offset + piece.size(); next < output.size()) {
        add_remark(text,
                   concat("there are ", output.size(), R"( bytes in all; go on with "offset": )", next));
    } else if (text.empty()) {
        add_remark(text, "the output ends here");
    }
    return text;
}

std::string OutputShelf::find(uint64_t id, uint64_t offset, std::string_view wanted) const {
    constexpr size_t most_before = 200;
    constexpr size_t longest_line = 500;
    const KeptOutput& output = at(id);
    std::string text;
    for (const auto& [base, bytes] : stretches_from(output, offset)) {
        for (size_t next = 0, hit = 0; (hit = bytes.find(wanted, next)) != std::string_view::npos;) {
            if (text.size() + (2 * longest_line) > page_size) {
                add_remark(text, concat(R"(there are more; go on with "offset": )", base + next));
                return text;
            }
            const std::string_view before = bytes.substr(next, hit - next);
            const size_t first = hit - fitting_end(before.substr(before.rfind('\n') + 1), most_before).size();
            const std::string_view near = bytes.substr(first, 2 * longest_line);
            const std::string_view line = fitting_start(near.substr(0, near.find('\n')), longest_line);
            text += concat(base + first, ": ", legible(line), "\n");
            next = std::max(first + line.size(), hit + 1);
        }
    }
    if (text.empty()) add_remark(text, concat("no line has ", quote(wanted)));
    if (output.lost() > 0) add_remark(text, describe_lost_middle(output));
    return text;
}

}  // namespace cordon::cli::mcp
