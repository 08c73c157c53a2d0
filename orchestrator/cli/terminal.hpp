// The relay between the user's terminal and the command's own.
//
// It has two states. While the command may share the terminal with others (in a pipeline, a script or
// the background), the terminal is left as it is: it edits lines and sends signals itself. Once cordon
// is the shell's whole job, or the command changes its terminal's modes, the user's goes raw and the
// command's does all the work.
#pragma once

#include <termios.h>

#include <atomic>
#include <memory>
#include <thread>

#include "proto/wire/control.hpp"

namespace cordon::cli {

class Terminal {
public:
    // That of stdin, stdout or stderr, or else the controlling one, or else nothing.
    static std::unique_ptr<Terminal> find();

    Terminal(Fd user, std::vector<int> fds) : user_(std::move(user)), fds_(std::move(fds)) {}
    Terminal(const Terminal&) = delete;
    Terminal& operator=(const Terminal&) = delete;
    ~Terminal() { pause(); }

    // Asks for a terminal like this one, on the same descriptors.
    void describe(control::Request& request);
    void connect(Fd master);

    // Relays on a thread, so that a terminal that is not being read holds up no deadline.
    void resume();
    // Shows what output is left, and gives the user's terminal its modes back.
    void pause();
    void copy_size();

    // Lends the user's terminal to cordon itself. Meanwhile the command can neither write to it nor read from
    // it. A `pause` ends the loan for good.
    void lend();
    void take_back();
    bool is_lent() const { return is_lent_; }
    int users() const { return user_.get(); }
    bool in_foreground() const;
    // Whether the command draws on it or edits lines itself, so that a line of cordon's would spoil that.
    bool is_drawn_on() const;

    // Whether the suspend key went to the command since this was last asked.
    bool take_suspend_key() { return suspend_key_.exchange(false); }

private:
    void relay();
    bool command_takes_over() const;
    void go_raw_if_due();
    bool line_is_unclaimed();
    bool read_input();
    bool show_output();

    Fd user_;
    std::vector<int> fds_;
    Fd master_;
    Pipe wake_;
    std::thread thread_;
    std::atomic<bool> suspend_key_ = false;
    bool is_lent_ = false;
    bool resumes_after_loan_ = false;

    // The rest is the thread's while it runs.
    pid_t command_group_ = 0;
    std::optional<termios> saved_modes_;  // set while raw
    bool took_over_ = false;
    bool has_written_ = false;
    bool line_was_waiting_ = false;
    bool hung_up_ = false;
    std::string input_;  // not yet accepted by the command's terminal
    std::string echo_;   // already shown by the user's terminal
};

}  // namespace cordon::cli
