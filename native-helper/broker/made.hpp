// The folders and sockets that were made in a sandbox, shared among the brokers of its runs. It is
// bounded, and what it has no room for counts as the host's.
#pragma once

#include "native-helper/broker/place.hpp"
#include "proto/rules/guard.hpp"

namespace cordon::helper::broker {

class Made final : public Site {
public:
    // Before the first run is forked.
    static Result<Made> create();

    void add(const Details& file) const;
    bool has(const Details& file) const;
    // For abstract sockets.
    void add(std::string_view name) const;
    bool has(std::string_view name) const;

    bool is_own(std::string_view folder) const override;
    bool exists(std::string_view path) const override;
    bool is_empty(std::string_view folder) const override;

private:
    uint64_t* slot_for(uint64_t key) const;
    void add(uint64_t key) const;
    bool has(uint64_t key) const;

    uint64_t* slots_ = nullptr;
};

}  // namespace cordon::helper::broker
