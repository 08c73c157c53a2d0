// Byte streams on the event loop. One coroutine may read while another writes.
#pragma once

#include "orchestrator/policy/network/hosts.hpp"
#include "orchestrator/proxy/gate/refusal.hpp"
#include "orchestrator/support/async.hpp"

namespace cordon::proxy {

// The peer has reset the connection, or it was closed from our side.
class Broken : public Failure {
public:
    using Failure::Failure;
};

class Socket;

class Stream : public Interface {
public:
    // Adds to `received`. False at the end of input.
    virtual Task<bool> fill() = 0;
    virtual Task<> write(std::string bytes) = 0;
    // A half-close.
    virtual Task<> finish_sending() = 0;
    // The connection beneath; the same object unless the stream is encrypted.
    virtual Socket& socket() = 0;

    std::string received;  // read, and not yet used
};

class Socket final : public Stream {
public:
    // Aborting `scope` closes it.
    Socket(asio::io_context& loop, Fd fd, const Scope& scope);

    Task<bool> fill() override;
    Task<> write(std::string bytes) override;
    Task<> finish_sending() override;
    Socket& socket() override { return *this; }

    int fd() { return descriptor_.native_handle(); }
    // Both always go through the loop, so that a busy connection starves no other, nor any deadline.
    Task<> readable() { return wait(asio::posix::descriptor_base::wait_read); }
    Task<> writable() { return wait(asio::posix::descriptor_base::wait_write); }
    // Whether poll has any of these events now, or an error.
    bool shows(short events);

    // Every wait throws Broken from one to the other, though the connection stays open.
    void interrupt();
    void resume() { is_interrupted_ = false; }

    void close();
    // So that the peer does not take a failure for the end of the data.
    void reset();

private:
    Task<> wait(asio::posix::descriptor_base::wait_type kind);

    asio::posix::stream_descriptor descriptor_;
    bool is_interrupted_ = false;
    Scope::Hook hook_;
};

}  // namespace cordon::proxy
