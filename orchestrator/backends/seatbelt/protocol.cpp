#include "orchestrator/backends/seatbelt/protocol.hpp"

#include "orchestrator/support/platform.hpp"

namespace cordon::seatbelt {

bool kill_session(pid_t session) {
    // No event tells of the end of another's child.
    constexpr int most_rounds = 200;
    for (int round = 0; round < most_rounds; ++round) {
        std::vector<pid_t> members = platform::processes_in_session(session);
        std::erase(members, session);
        if (members.empty()) return true;
        for (const pid_t pid : members) {
            // A group's signal also catches what is being forked. No group spans two sessions.
            const pid_t group = ::getpgid(pid);
            ::kill(group > 1 && group != session && ::getsid(pid) == session ? -group : pid, SIGKILL);
        }
        ::usleep(1000);
    }
    return false;
}

}  // namespace cordon::seatbelt
