// What a sandbox's broker has to do, which depends on the policy and on what the kernel offers.
#pragma once

#include "proto/rules/reason.hpp"

namespace cordon {

struct BrokerMode {
    enum class Role : uint8_t {
        absent,
        only_moves,  // makes the renames and links across folders that Landlock ABI 1 forbids
        guards,
    };
    // The broker does the work of a namespace that cannot be had.
    enum class Namespaces : uint8_t { all, all_but_pid, none };
    enum class Network : uint8_t {
        own,
        own_and_hosts_loopback,
        hosts_confined,  // no namespace, so the broker keeps the command to the proxies
        hosts_open,
    };
    // A mount can lose a denial, when an editor saves a hidden file. Without all namespaces there is no
    // choice.
    enum class Reads : uint8_t { by_kernel, by_broker };
    enum class Reports : uint8_t { changes, changes_and_reads };
    enum class UnixSockets : uint8_t { listed, all };
    enum class GitSettings : uint8_t { harmless, any };
    // What restarts a brokered call that a signal has interrupted.
    enum class Restarts : uint8_t { left_to_kernel, preloaded_library };
    // Opening a read-only file for reading and writing, which wasmer does whatever its module asks for.
    enum class ReadOnlyFiles : uint8_t { refused, opened_for_reading };
    // A change to a protected name.
    enum class Protected : uint8_t { refused, refused_by_backend, held };
    // Where it is required, a change that could not be undone is refused.
    enum class Undo : uint8_t { off, on, required };

    Role role = Role::absent;
    Namespaces namespaces = Namespaces::all;
    Network network = Network::own;
    Reads reads = Reads::by_kernel;
    Reports reports = Reports::changes;
    UnixSockets unix_sockets = UnixSockets::listed;
    GitSettings git_settings = GitSettings::harmless;
    Restarts restarts = Restarts::left_to_kernel;
    ReadOnlyFiles read_only_files = ReadOnlyFiles::refused;
    Protected protected_changes = Protected::refused;
    Undo undo = Undo::off;

    bool is_present() const { return role != Role::absent; }
    bool guards() const { return role == Role::guards; }
    bool has_own_mounts() const { return namespaces != Namespaces::none; }
    bool has_own_processes() const { return namespaces == Namespaces::all; }
    bool has_own_network() const {
        return network == Network::own || network == Network::own_and_hosts_loopback;
    }
    bool confines_hosts_network() const { return network == Network::hosts_confined; }
    bool opens_for_reading() const { return reads == Reads::by_broker || !has_own_processes(); }
    bool traces() const { return reports == Reports::changes_and_reads; }
    bool opens_all_sockets() const { return unix_sockets == UnixSockets::all; }
    bool allows_any_git_setting() const { return git_settings == GitSettings::any; }
    bool holds() const { return protected_changes == Protected::held; }
    Unheld why_unheld() const {
        if (holds()) return Unheld::not_asked;
        return protected_changes == Protected::refused ? Unheld::by_policy : Unheld::by_backend;
    }
    bool records() const { return undo != Undo::off; }
    bool preloads() const { return restarts == Restarts::preloaded_library; }
};

Json to_json(const BrokerMode& mode);
BrokerMode read_broker_mode(const Field& field);

}  // namespace cordon
