// Pipes or a terminal for a command's stdin, stdout and stderr, for callers that have no descriptors to give
// it.
#pragma once

#include "orchestrator/backends/backend.hpp"
#include "proto/json/value.hpp"

namespace cordon {

struct TerminalSize {
    uint16_t rows = 0, columns = 0;
};

class Streams {
public:
    // Returns whether it can take more. If not, nothing is read until `resume`.
    using Sink = std::function<bool(std::string_view stream, std::string_view data)>;

    // Without a sink, output is kept for the result. Nothing is read before the first `resume`.
    Streams(asio::io_context& loop, Command& command, Sink sink, std::optional<TerminalSize> terminal = {});

    bool has_terminal() const { return has_terminal_; }
    // Takes the terminal's master once the command has started. All that it shows counts as stdout.
    void attach(Fd master);
    void resize(TerminalSize size);

    void set_limit(uint64_t bytes) { limit_ = bytes; }
    void resume();

    size_t unread_input() const { return input_.size() - input_taken_; }
    bool takes_input() const { return !is_input_complete_ && can_deliver(); }
    void feed(std::string_view data, bool is_last);
    // Whether the command's stdin took all that has been fed so far.
    Task<bool> fed();

    // Takes what is still in the pipes, and adds the output to `result`.
    void finish(Json& result);
    // Later output is discarded.
    void close();

private:
    struct Output {
        std::string_view name;
        std::shared_ptr<Watched> pipe;  // may be null
        std::string kept;               // with a sink, only the start of a character
        bool is_cut = false;

        bool is_open() const { return pipe && pipe->is_open(); }
    };

    bool can_deliver() const { return stdin_ ? stdin_->is_open() : !is_closed_; }
    size_t take(Output& output);
    void write_input();
    void keep_typing_eof();

    asio::io_context* loop_;
    Sink sink_;
    uint64_t limit_ = 0;
    bool is_paused_ = true;
    bool is_closed_ = false;
    bool has_terminal_;
    std::optional<TerminalSize> early_size_;  // asked for before there was a terminal
    Alarm next_eof_;
    std::optional<Watched> stdin_;  // none until a terminal is attached
    std::array<Output, 2> outputs_;
    std::string input_;
    size_t input_taken_ = 0;
    uint64_t total_fed_ = 0;
    bool is_input_complete_ = false;
    Change progress_;
};

}  // namespace cordon
