// Callbacks that are tied to a piece of work.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <utility>

namespace cordon {

// Interrupts the work by closing whatever it is waiting on.
class Scope {
    struct State {
        bool aborted = false;
        std::list<std::function<void()>> hooks;
    };

public:
    // Holds a callback in a scope for as long as it lives. In an aborted scope it is called at once.
    class Hook {
    public:
        Hook(const Scope& scope, std::function<void()> on_abort)
            : state_(scope.state_), place_(state_->hooks.insert(state_->hooks.end(), std::move(on_abort))) {
            if (state_->aborted) (*place_)();
        }
        Hook(const Hook&) = delete;
        Hook& operator=(const Hook&) = delete;
        ~Hook() { state_->hooks.erase(place_); }

    private:
        std::shared_ptr<State> state_;
        std::list<std::function<void()>>::iterator place_;
    };

    // Copies are the same scope.
    void abort() const {
        if (std::exchange(state_->aborted, true)) return;
        for (const std::function<void()>& hook : state_->hooks) hook();
    }
    bool aborted() const { return state_->aborted; }

private:
    std::shared_ptr<State> state_ = std::make_shared<State>();
};

// Calls back when it goes out of scope.
class Deferred {
public:
    explicit Deferred(std::function<void()> callback) : callback_(std::move(callback)) {}
    Deferred(const Deferred&) = delete;
    Deferred& operator=(const Deferred&) = delete;
    ~Deferred() { callback_(); }

private:
    std::function<void()> callback_;
};

}  // namespace cordon
