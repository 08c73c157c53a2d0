// Which of the host's files a tool would obey, by the broker's own rules.
#pragma once

#include "proto/rules/disk.hpp"

namespace cordon::undo {

// It remembers what it has seen of the tree.
class Obeyed {
public:
    explicit Obeyed(BrokerPolicy policy);
    // Under the usual rules.
    static Obeyed in(const std::vector<std::string>& trees);
    Obeyed(const Obeyed&) = delete;
    Obeyed& operator=(const Obeyed&) = delete;
    ~Obeyed() = default;

    bool has(std::string_view path) const;
    void forget_what_was_seen();

private:
    class HostsFiles final : public Disk {
    public:
        bool is_own(std::string_view /*folder*/) const override { return false; }
    };

    BrokerPolicy policy_;
    Guard guard_;
    HostsFiles files_;
    uint64_t moment_ = 0;
};

}  // namespace cordon::undo
