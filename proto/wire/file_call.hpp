// What the engine asks of `sandbox-helper --file`, and what that answers.
//
// The request is the helper's last argument, and what is to be written is its input. Its output is the answer
// on one line, and then what was read.
#pragma once

#include <optional>

#include "proto/json/field.hpp"

namespace cordon::file_call {

inline constexpr std::string_view option = "--file";
inline constexpr size_t most_read_bytes = size_t{4} << 20U;
inline constexpr size_t most_written_bytes = size_t{16} << 20U;
inline constexpr size_t most_entries = 1000;
inline constexpr size_t longest_path = 4095;

enum class Verb : uint8_t { read, write, list, stat, remove };
inline constexpr std::array<Named<Verb>, 5> verb_names{{
    {"readFile", Verb::read},
    {"writeFile", Verb::write},
    {"listFiles", Verb::list},
    {"statFile", Verb::stat},
    {"removeFile", Verb::remove},
}};

struct Request {
    Verb verb = Verb::read;
    std::string path;  // absolute, or from the workspace

    uint64_t offset = 0;  // for read
    // For read, up to most_read_bytes; without it, more than that is an error. For write the engine sets it.
    std::optional<uint64_t> length;
    bool appends = false;          // for write
    bool makes_parents = false;    // for write
    std::optional<uint32_t> mode;  // for write
    std::string after;             // for list: only later names
    bool follows = false;          // for stat: a link at the end of the path
    bool is_recursive = false;     // for remove

    bool changes() const { return verb == Verb::write || verb == Verb::remove; }
};

enum class Type : uint8_t { file, directory, link, other };
inline constexpr std::array<Named<Type>, 4> type_names{{
    {"file", Type::file},
    {"directory", Type::directory},
    {"link", Type::link},
    {"other", Type::other},
}};

struct Entry {
    std::string name;  // only in a list
    Type type = Type::other;
    uint64_t size = 0;
    uint32_t mode = 0;  // its permissions
    int64_t modified_ms = 0;
};

struct Answer {
    int error = 0;               // errno
    std::string place;           // where the path leads inside, as far as that could be told; may be empty
    Entry file;                  // for stat; for read and write, its size
    std::string target;          // of a link, for stat
    std::vector<Entry> entries;  // sorted by name
    bool has_more = false;       // bytes or entries
    std::string data;
};

// As RPC has it, less the name.
Json to_json(const Entry& entry);

std::string encode(const Request& request);
Result<Request> decode_request(std::string_view text);

// The line, without `data`.
std::string encode(const Answer& answer);
// Fails unless it is one that `request` could have got.
Result<Answer> decode_answer(std::string_view output, const Request& request);

}  // namespace cordon::file_call
