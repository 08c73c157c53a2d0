#include "orchestrator/cli/mcp/excerpt.hpp"

#include <cstdint>

#include "proto/base/text.hpp"

namespace cordon::cli::mcp {
namespace {

// Of the ECMA-48 control sequence that `bytes` starts with, or 0.
size_t control_sequence_length(std::string_view bytes) {
    if (!bytes.starts_with("\x1b[")) return 0;
    const size_t last = bytes.find_first_not_of("0123456789:;<=>?", 2);
    return last != std::string_view::npos && bytes[last] >= '@' && bytes[last] <= '~' ? last + 1 : 0;
}

std::string_view from_whole_character(std::string_view bytes) {
    for (int i = 0; i < 3 && !bytes.empty() && (static_cast<uint8_t>(bytes.front()) & 0xc0U) == 0x80; ++i)
        bytes.remove_prefix(1);
    return bytes;
}

// `take` gives a piece of about so many bytes.
template <typename Take>
std::string_view shrunk_to_fit(size_t length, size_t room, const Take& take) {
    for (length = std::min(length, room);;) {
        const std::string_view piece = take(length);
        const size_t needed = legible(piece).size();
        if (needed <= room) return piece;
        length = piece.size() * room / needed;
    }
}

}  // namespace

std::string legible(std::string_view bytes) {
    std::string text;
    while (!bytes.empty()) {
        const std::string_view plain = bytes.substr(0, bytes.find_first_of("\t\n\r\x1b"));
        text += printable(plain);
        bytes.remove_prefix(plain.size());
        if (bytes.empty()) break;
        const size_t dropped = control_sequence_length(bytes);
        const std::string_view control = bytes.substr(0, 1);
        if (control == "\t" || control == "\n" || bytes.starts_with("\r\n")) {
            text += control;
        } else if (dropped == 0) {
            text += printable(control);
        }
        bytes.remove_prefix(std::max<size_t>(dropped, 1));
    }
    return text;
}

std::string_view fitting_start(std::string_view bytes, size_t room) {
    return shrunk_to_fit(bytes.size(), room, [&](size_t length) {
        if (length == bytes.size()) return bytes;
        const std::string_view piece = bytes.substr(0, length);
        const size_t last_break = piece.rfind('\n');
        const bool is_near = last_break != std::string_view::npos && last_break >= length / 2;
        return is_near ? piece.substr(0, last_break + 1) : whole_characters(piece);
    });
}

std::string_view fitting_end(std::string_view bytes, size_t room) {
    return shrunk_to_fit(bytes.size(), room, [&](size_t length) {
        const std::string_view piece = bytes.substr(bytes.size() - length);
        const size_t first_break = piece.find('\n');
        const bool is_near = length < bytes.size() && first_break < length / 2;
        return is_near ? piece.substr(first_break + 1) : from_whole_character(piece);
    });
}

void end_line(std::string& text) {
    if (!text.empty() && !text.ends_with('\n')) text += '\n';
}

void add_remark(std::string& text, std::string_view remark) {
    constexpr size_t longest = 600;
    const std::string safe = printable(remark);
    end_line(text);
    text += concat("cordon: ", whole_characters(std::string_view(safe).substr(0, longest)),
                   safe.size() > longest ? "…\n" : "\n");
}

}  // namespace cordon::cli::mcp
