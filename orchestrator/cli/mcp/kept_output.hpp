// Output that may be too long for one answer, kept so that the model can ask for the rest. Pure.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace cordon::cli::mcp {

// Of more than `limit` bytes, it keeps the start and the end.
class KeptOutput {
public:
    explicit KeptOutput(size_t limit) : limit_(limit) {}

    void add(std::string_view bytes);

    // Of all that was added.
    uint64_t size() const { return size_; }
    uint64_t lost() const { return size_ - start().size() - end().size(); }
    std::string_view start() const { return start_; }
    // Empty unless something is lost.
    std::string_view end() const;

private:
    size_t limit_;
    uint64_t size_ = 0;
    std::string start_;
    std::string end_;  // may have more than is kept, so that it is seldom moved
};

// The newest outputs that answers have cut, by number.
class OutputShelf {
public:
    struct Shown {
        std::string text;
        bool is_cut = false;
    };

    // All of it if that fits `room`. Otherwise its start and its end, around a line that says how to get the
    // rest.
    Shown show(KeptOutput output, std::string_view name, size_t room);

    // Both throw if there is no such output.
    std::string page(uint64_t id, uint64_t offset) const;
    // The lines that hold `wanted`, each after its offset.
    std::string find(uint64_t id, uint64_t offset, std::string_view wanted) const;

private:
    uint64_t put(KeptOutput output);
    const KeptOutput& at(uint64_t id) const;

    std::map<uint64_t, KeptOutput> outputs_;
    uint64_t last_id_ = 0;
};

}  // namespace cordon::cli::mcp
