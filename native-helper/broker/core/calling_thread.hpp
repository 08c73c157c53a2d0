// The thread whose system call is waiting for an answer.
#pragma once

#include <linux/seccomp.h>
#include <sys/types.h>

#include <cstdint>

#include "proto/base/fd.hpp"

namespace cordon::helper::broker {

// The broker's working folder is /proc, so these lead to a descriptor whatever the policy hides.
inline std::string own_descriptor(int fd) {
    return concat("self/fd/", fd);
}

// libc would follow each open with a needless fcntl.
Fd open_quickly(int folder, const std::string& name, int flags, mode_t mode = 0);

Fd open_process(uint64_t pid, int flags);
Fd take_descriptor(const Fd& process, int fd);

struct Reply {
    enum class Kind : uint8_t {
        value,       // the call's result, or minus its errno
        descriptor,  // is added to the caller's
        proceed,     // the kernel performs it, under the command's own rights
        given,       // by someone else
        try_alone,   // must be judged again while no other broker acts
        try_later,   // the lock could not be had, or the engine has a question to answer
    };
    Kind kind = Kind::value;
    long value = 0;
    Fd descriptor;
    bool closes_on_exec = false;
    bool may_overtake = false;   // the caller may go on before our descriptor is closed
    bool needs_no_turn = false;  // to be handed over, as a copy that a fork takes meanwhile does no harm
    bool truncates = false;      // once the caller is known to have room for the descriptor

    static Reply failure(int number) { return {Kind::value, -number}; }
    static Reply of(long result) { return result < 0 ? failure(errno) : Reply{Kind::value, result}; }
    static Reply proceed() { return {Kind::proceed}; }
    static Reply with(Fd fd, bool closes_on_exec);
};

class CallingThread {
public:
    CallingThread(int listener, const seccomp_notif& call)
        : listener_(listener), id_(call.id), thread_(static_cast<pid_t>(call.pid)) {}

    // Before descriptors are closed wholesale.
    static void forget_open_files();

    pid_t thread() const { return thread_; }
    int listener() const { return listener_; }
    // What was learnt by its number is its own only if this holds afterwards.
    bool is_waiting() const;

    // Each makes a copy, which the caller cannot change any more.
    Result<std::string> bytes(uint64_t address, size_t count) const;
    Result<std::string> text(uint64_t address, size_t limit) const;
    template <typename Value>
    Result<Value> value(uint64_t address) const {
        Value copy{};
        TRY(bytes(address, sizeof copy)).copy(reinterpret_cast<char*>(&copy), sizeof copy);
        return copy;
    }
    bool write(uint64_t address, std::string_view bytes) const;

    // An O_PATH handle on one of its descriptors, or on its working folder for AT_FDCWD.
    Result<Fd> handle(int fd) const;
    std::string descriptor_path(int fd) const;
    // The number on a line of /proc/PID/status, such as "Tgid".
    uint64_t status(std::string_view key, int base = 10) const;
    // The same, from the last reading for this call if there was one.
    uint64_t last_status(std::string_view key, int base = 10) const;
    // Whether it is the first thread of a process that has more.
    bool leads_other_threads() const;

    std::string name() const;
    bool is_nonblocking(int fd) const;
    // As O_PATH makes.
    bool is_only_a_handle(int fd) const;
    // And is that very file.
    bool is_open_for_writing(int fd, uint64_t mount, uint64_t inode) const;

    // The new number, or -1 with errno set.
    int add_descriptor(int fd, bool closes_on_exec, uint32_t flags = 0) const;
    // Unless it has been read from, as the place in a listing would be lost.
    void replace_unread_descriptor(int number, int fd) const;
    // A copy of one of its descriptors, where pidfd_getfd works.
    Fd borrow(int fd) const;
    // Turns a reply with a descriptor into its number, or an error.
    Reply deliver(Reply reply) const;
    void answer(Reply reply) const;

private:
    int listener_;
    uint64_t id_;
    pid_t thread_;
};

}  // namespace cordon::helper::broker
