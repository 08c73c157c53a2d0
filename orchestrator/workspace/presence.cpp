#include "orchestrator/workspace/presence.hpp"

#include <fcntl.h>

#include "orchestrator/support/digest.hpp"

namespace cordon {
namespace {

// A workspace's range has a byte for being there, and then one for each of these.
constexpr off_t generations = 65535;

off_t byte_for(uint64_t generation) {
    return 1 + (generation == 0 ? 0 : 1 + static_cast<off_t>(generation % (generations - 1)));
}

}  // namespace

Presence::Presence(const Workspace& workspace)
    : folder_(::open(workspace.state.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)),
      start_(std::stoll(sha256_hex(workspace.key).substr(0, 11), nullptr, 16) * (generations + 1)) {}

// For a question, whether someone else has a lock there.
bool Presence::control(int command, short type, off_t start, off_t length) const {
    struct flock lock{};
    lock.l_type = type;
    lock.l_start = start_ + start;
    lock.l_len = length;
    return length > 0 && ::fcntl(folder_.get(), command, &lock) == 0 && lock.l_type != F_UNLCK;
}

void Presence::arrive() const {
    control(F_OFD_SETLK, F_RDLCK, 0, 1);
}

void Presence::leave() const {
    control(F_OFD_SETLK, F_UNLCK, 0, generations + 1);
}

bool Presence::are_others_there() const {
    return control(F_OFD_GETLK, F_WRLCK, 0, 1);
}

void Presence::show(uint64_t generation) const {
    const off_t own = byte_for(generation);
    control(F_OFD_SETLK, F_RDLCK, own, 1);
    control(F_OFD_SETLK, F_UNLCK, 1, own - 1);
    control(F_OFD_SETLK, F_UNLCK, own + 1, generations - own);
}

void Presence::stop_showing() const {
    control(F_OFD_SETLK, F_UNLCK, 1, generations);
}

bool Presence::do_others_lag_behind(uint64_t generation) const {
    // One that is a little ahead has seen this generation too.
    constexpr off_t ahead = 64;
    const off_t own = byte_for(generation);
    const off_t after = own + (generation == 0 ? 1 : ahead);
    return control(F_OFD_GETLK, F_WRLCK, 1, own - 1) ||
           control(F_OFD_GETLK, F_WRLCK, after, generations + 1 - after);
}

}  // namespace cordon
