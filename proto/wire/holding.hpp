// What a broker asks of the engine about held changes, and what it is told. All paths are the sandbox's.
#pragma once

#include "proto/rules/guard.hpp"

namespace cordon::holding {

inline constexpr size_t message_limit = size_t{32} << 20U;

struct Order {
    enum class Kind : uint8_t {
        list,
        hold,       // gives the name its copy, and mounts that
        measure,    // refuses if the copy at `path` may grow no more
        make,       // `path`, with `mode` and, as its content or target, `text`
        remove,     // the name; `mode` says whether a folder is meant
        note_gone,  // the folder, which has been removed
        move,       // `path` to `target`
        exchange,   // likewise
        link,       // likewise
        keep_back,  // moves what the host has at each of `kept_back` to the store
        read_host,  // answers with the host's version of the file at `path`
        merge,      // if the host's settings are still `before`, makes them `text`, and the copy `copy`
    };

    Kind kind = Kind::list;
    std::string path, target;
    std::vector<HeldName> names;      // those that `path` and `target` lie in
    std::vector<HeldName> kept_back;  // for a move, by their paths under `target`
    uint32_t mode = 0;
    std::string text, before, copy;

    bool only_looks() const { return kind == Kind::list || kind == Kind::measure || kind == Kind::read_host; }
};

struct Entry {
    enum class State : uint8_t {
        present,
        removed,         // and gone from the host too
        removed_inside,  // the host's stays, so an empty stand-in is mounted over it
    };

    HeldName name;
    State state = State::present;
    uint64_t mount = 0;         // 0 if this sandbox does not show it
    bool has_original = false;  // content of the host's, which the broker cannot see
};

struct Table {
    std::vector<Entry> entries;
    bool has_mounted = false;  // at any time, so a command may have handles on mounts that are gone
    GitTargets hosts_targets;  // what git's settings name on the host, where they differ inside
};

struct Answer {
    int number = 0;       // errno
    std::string refusal;  // why it cannot be held, if that is the cause
    std::optional<std::string> text;
    Table table;
    bool is_stale = false;  // the table, since the store could not be had
};

std::string encode(const Order& order);
std::string encode(const Answer& answer);
Result<Order> decode_order(std::string_view text);
Result<Answer> decode_answer(std::string_view text);

Json to_json(const HeldName& name);
HeldName read_held_name(const Field& field);

}  // namespace cordon::holding
