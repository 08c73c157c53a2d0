// Tells the engine what a run was denied: each target when it is first seen, and its repeats at the end.
#pragma once

#include "native-helper/broker/core/calling_thread.hpp"
#include "proto/wire/control.hpp"

namespace cordon::helper::broker {

class Reporter {
public:
    explicit Reporter(int channel) : channel_(channel) {}

    // `caller`, if given, names the process.
    void report(control::Denial denial, const CallingThread* caller = nullptr);
    // Ports of the sandbox's own loopback. If one is never served, the host's may have been meant.
    void note_refused(uint16_t port, const CallingThread& caller);
    void note_served(uint16_t port);
    // Sending can wait on the engine, so it is never done under the brokers' lock.
    void send_new();
    void flush();

private:
    struct Known {
        control::Denial denial;
        int32_t unsent = 0;
    };

    struct Refused {
        uint16_t port;
        std::string process;
        int32_t unsent = 0;
    };

    int channel_;
    std::vector<Refused> refused_;
    std::vector<bool> served_;  // by port, once there is any
    std::vector<Known> known_;
    size_t announced_ = 0;
    size_t absent_ = 0;
    int32_t dropped_ = 0;
};

}  // namespace cordon::helper::broker
