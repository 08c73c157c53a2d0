// What a broker tells its run's recorder before it changes the host's files. See docs/design/undo.md.
//
// There are two channels. A request is one packet of notes, and the broker waits for the answer. A single
// note on the other channel gets none.
#pragma once

#include <optional>
#include <vector>

#include "proto/wire/broker_policy.hpp"

namespace cordon::recording {

enum class Act : uint8_t {
    adds = 1,      // nothing has the name yet
    lists,         // a name in this folder is to change
    renames,       // the file leaves this name for another
    links,         // it gets another name too
    alters,        // its mode, owner, times or extended attributes
    overwrites,    // its content
    removes,       // or something else takes its name
    moves_folder,  // to `target`
    gives_away,    // it goes, with all beneath it, to where nothing is recorded
    removes_held,  // the same, and the removal waits for the user's review
    has_arrived,   // out of a held copy, so all that is there already counts as new

    // These are never part of a request, and neither need `adds` be.
    ignores,  // a placeholder in the folder that is about to move
    pauses,   // the next change will be a request
    leaves,   // no process is left
};

struct Note {
    Act act = Act::adds;
    std::string path, target;
};

// The answer is one byte of these.
enum Answer : uint8_t {
    refused = 1U << 0U,
    keep_asking = 1U << 1U,  // also about these same files
    forget = 1U << 2U,       // a new step has begun, in which nothing is saved yet
    unrecorded = 1U << 3U,   // from the engine: this run can have no recorder
};

inline constexpr size_t packet_limit = size_t{64} << 10U;

void append(std::string& packet, Act act, std::string_view path = {}, std::string_view target = {});
// Nothing if it is malformed.
std::optional<std::vector<Note>> decode(std::string_view packet);

// Whether it lies in a writable tree of the host's, and in no cache or private folder.
bool is_recorded(std::string_view path, const BrokerPolicy& policy);

}  // namespace cordon::recording
