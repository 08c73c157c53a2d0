// All that one run's broker holds.
#pragma once

#include <ctime>

#include "native-helper/broker/core/created_inside.hpp"
#include "native-helper/broker/core/lock.hpp"
#include "native-helper/broker/core/questions.hpp"
#include "native-helper/broker/core/reporter.hpp"
#include "native-helper/broker/git/checked_files.hpp"
#include "native-helper/broker/git/drafts.hpp"
#include "native-helper/broker/git/edits_in_place.hpp"
#include "native-helper/broker/held/holding.hpp"
#include "native-helper/broker/net/datagrams.hpp"
#include "native-helper/broker/net/socket_access.hpp"
#include "native-helper/broker/no_namespaces/unmounted.hpp"
#include "native-helper/broker/undo/recording.hpp"

namespace cordon::helper::broker {

struct Context {
    const BrokerPolicy* policy;
    Guard guard;
    const CreatedInside* created;
    int channel;
    Reporter reporter;
    Questions questions;
    bool moves_everything = false;  // on Landlock ABI 1
    Lock lock;
    pid_t supervisor = 0;

    Holding holding{channel, *created, lock};
    Recording recording{channel, *policy};
    int retries = 0;           // of the current call, after the engine has mounted something for it
    uint64_t homes_mount = 0;  // of the private home, once it has been looked up
    Drafts drafts;
    EditsInPlace edits_in_place;
    SocketAccess socket_access;
    Datagrams datagrams;
    HandedFiles handed;
    Terminals terminals;
    std::vector<Fd> bound_sockets;  // held, so that the host cannot be given their inode numbers
    // What was created for the current call, should the caller have no room for its descriptor.
    std::optional<ResolvedPath> just_created;

    // For before each look at the file system.
    void forget_what_may_have_changed() const {
        // The user's own changes to git's settings are noticed within a second.
        const auto now = static_cast<uint64_t>(::time(nullptr));
        created->assume_unchanged_since(lock.generation() + now, lock.settings_generation() + now);
    }
};

}  // namespace cordon::helper::broker
