// A bwrap process that makes its namespaces and then waits, before it runs anything, to be released.
#pragma once

#include "orchestrator/backends/bwrap/plan.hpp"
#include "orchestrator/support/child.hpp"
#include "orchestrator/support/failure.hpp"

namespace cordon::bwrap {

// All that bwrap needs to know, which is little enough to be guessed before a policy is resolved.
struct Recipe {
    std::string bwrap;
    std::string helper;
    View root = View::nothing;
    bool own_network = true;
    bool own_processes = true;  // a pid namespace is of no use without a /proc to show it

    bool operator==(const Recipe&) const = default;
};

class ProcRefused : public Unavailable {
public:
    using Unavailable::Unavailable;
};

class Launch {
public:
    Launch(asio::io_context& loop, Recipe recipe);

    const Recipe& recipe() const { return recipe_; }
    void release(std::string_view supervisors_input);

    Watched& channel() { return *channel_; }
    // Where bwrap names the sandbox's first process, as soon as there is one.
    int news() const { return news_.get(); }
    Child& process() { return *process_; }
    // For one that ended before its supervisor spoke: what bwrap said, and what to do about it.
    [[noreturn]] void throw_why_it_ended(int status) const;

private:
    Recipe recipe_;
    Fd policy_;
    Fd complaints_;
    Fd news_;
    Pipe gate_;
    std::unique_ptr<Child> process_;  // killed before the gate closes, which would release it
    std::unique_ptr<Watched> channel_;
};

}  // namespace cordon::bwrap
