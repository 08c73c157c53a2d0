// What a broker knows of its workspace's held changes. The engine keeps them, and mounts each copy over its
// name; see docs/design/held-changes.md.
#pragma once

#include "native-helper/broker/core/created_inside.hpp"
#include "native-helper/broker/core/lock.hpp"
#include "native-helper/broker/git/checked_files.hpp"
#include "proto/wire/holding.hpp"

namespace cordon::helper::broker {

class Holding {
public:
    Holding(int channel, const CreatedInside& facts, Lock& lock)
        : channel_(channel), facts_(&facts), lock_(&lock) {}

    // Asks for the table, unless no broker can have changed it since it was last had.
    Check catch_up();
    // Waits for the engine. An order that changes anything needs the brokers' lock, held alone.
    Result<std::optional<std::string>, Objection> order(const holding::Order& order);

    bool has_mounted() const { return table_.has_mounted; }
    const std::vector<holding::Entry>& entries() const { return table_.entries; }
    // The one that `path` is or lies in, until the next order; or null.
    const holding::Entry* entry_at(std::string_view path) const;
    // Whether what the broker sees at `path` is a copy, and the host has no more than a placeholder there.
    bool is_only_inside(const std::string& path) const;
    bool has_entry_beneath(std::string_view folder) const;
    // Then a look inside the folder does not show all that the host has there.
    bool hides_hosts_content_in(std::string_view folder) const;
    // Whether all that is left in it are stand-ins for names that the command has removed.
    bool has_only_stand_ins(const std::string& folder) const;

    // A removed file that has to stay on the host still shows. If it is the second part of a name, holding
    // the first part hides it. That waits for a change to another path than `busy_with`, since git replaces a
    // file by removing it first.
    bool has_stand_in_to_hide(std::string_view busy_with) const;
    void hide_stand_ins();

    // As the host's git would read it.
    Result<std::string> read_hosts_file(const std::string& path);
    bool is_users_address(std::string_view address) const;

    // Fails once the copy at `path` may grow no more. It is measured only now and then.
    Check check_room(const std::string& path);

    bool has_unmerged_settings = false;  // that this run wrote in place

private:
    bool can_be_hidden(const holding::Entry& entry) const;

    int channel_;
    const CreatedInside* facts_;
    Lock* lock_;
    holding::Table table_;
    std::optional<uint64_t> generation_;
    size_t additions_ = 0;
    std::vector<std::string> unhidden_;  // stand-ins for which that has failed
};

}  // namespace cordon::helper::broker
