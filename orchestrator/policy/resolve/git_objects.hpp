// Reads small blobs from a repository that a command may have written, where neither git nor a library that
// obeys its settings and alternates may run. The formats are in gitformat-pack(5).
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "proto/base/fd.hpp"

namespace cordon {

inline constexpr size_t largest_blob = size_t{1} << 20U;

class GitObjects {
public:
    // Gives a regular file, or nothing. It alone decides what may be read.
    using Opener = std::function<Fd(const std::string& path)>;

    GitObjects(std::string folder, Opener open) : folder_(std::move(folder)), open_(std::move(open)) {}

    // `name` is in bytes. Nothing if it is missing, damaged, no blob or too large.
    std::optional<std::string> blob(std::string_view name);

private:
    struct Pack {
        Fd index;
        Fd data;
    };

    std::optional<std::string> loose(std::string_view name);
    std::optional<std::string> packed(const Pack& pack, std::string_view name);
    std::optional<std::string> inflate(int file, uint64_t offset);

    std::string folder_;
    Opener open_;
    std::optional<std::vector<Pack>> packs_;
    size_t budget_ = 64 * largest_blob;  // for all the work, so that no repository can stall a start
};

}  // namespace cordon
