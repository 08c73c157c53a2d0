#include "proto/wire/recording.hpp"

#include "proto/rules/paths.hpp"

namespace cordon::recording {
namespace {

// 0 if none of them holds it.
size_t length_of_innermost(const std::vector<std::string>& trees, std::string_view path) {
    size_t length = 0;
    for (const std::string& tree : trees) {
        if (is_within(path, tree)) length = std::max(length, tree.size());
    }
    return length;
}

}  // namespace

void append(std::string& packet, Act act, std::string_view path, std::string_view target) {
    packet.append(1, static_cast<char>(act)).append(path).append(1, '\0').append(target).append(1, '\0');
}

std::optional<std::vector<Note>> decode(std::string_view packet) {
    std::vector<Note> notes;
    while (!packet.empty()) {
        Note& note = notes.emplace_back(Note{static_cast<Act>(packet.front())});
        if (note.act < Act::adds || note.act > Act::leaves) return std::nullopt;
        packet.remove_prefix(1);
        for (std::string* text : {&note.path, &note.target}) {
            const size_t end = packet.find('\0');
            if (end == std::string_view::npos) return std::nullopt;
            *text = packet.substr(0, end);
            packet.remove_prefix(end + 1);
        }
    }
    return notes;
}

bool is_recorded(std::string_view path, const BrokerPolicy& policy) {
    return !is_kernel_path(path) && length_of_innermost(policy.tops, path) >
                                        std::max(length_of_innermost(policy.caches, path),
                                                 length_of_innermost(policy.private_folders, path));
}

}  // namespace cordon::recording
