#include "native-helper/broker/core/listener.hpp"

#include <linux/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace cordon::helper::broker {
namespace {

// A waiting child's timer can interrupt its requests before they have an effect, and a lost answer hangs the
// caller. Such a child never adds a descriptor and answers in one, which could not be repeated.
long ask_listener(int listener, unsigned long request, const void* argument) {
    long result = 0;
    while ((result = ::syscall(SYS_ioctl, listener, request, argument)) < 0 && errno == EINTR) {
    }
    return result;
}

}  // namespace

bool share_cpu_with_callers(int listener) {
    // SECCOMP_IOCTL_NOTIF_SET_FLAGS, with SYNC_WAKE_UP.
    return ::syscall(SYS_ioctl, listener, SECCOMP_IOW(4, uint64_t), 1) == 0;
}

bool receive_call(int listener, seccomp_notif& call) {
    return ::syscall(SYS_ioctl, listener, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0;
}

bool is_call_pending(int listener, uint64_t id) {
    return ask_listener(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0;
}

int give_descriptor(int listener, const seccomp_notif_addfd& order) {
    return static_cast<int>(ask_listener(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &order));
}

void send_answer(int listener, const seccomp_notif_resp& answer) {
    ask_listener(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

}  // namespace cordon::helper::broker
