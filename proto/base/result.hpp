// Errors as values, for code that is also built without exceptions.
#pragma once

#include <cerrno>
#include <cstring>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "proto/base/assert.hpp"
#include "proto/base/text.hpp"

namespace cordon {

struct Error {
    std::string message;
    int number = 0;  // errno, if a system call failed
};

template <typename... Parts>
Error error(const Parts&... parts) {
    return {concat(parts...)};
}

// Names what was being done and appends the current errno's text.
template <typename... Parts>
Error os_error(const Parts&... parts) {
    const int number = errno;
    return {concat(parts..., ": ", std::strerror(number)), number};
}

// Asking a failed one for its value stops the program.
template <typename T, typename Cause = Error>
class [[nodiscard]] Result {
public:
    Result() = default;
    Result(T value) : state_(std::in_place_index<0>, std::move(value)) {}
    template <std::convertible_to<Cause> Given>
        requires(!std::convertible_to<Given, T>)
    Result(Given failure) : state_(std::in_place_index<1>, std::move(failure)) {}

    explicit operator bool() const { return state_.index() == 0; }

    T& operator*() & { return value_of(*this); }
    const T& operator*() const& { return value_of(*this); }
    T* operator->() & { return &value_of(*this); }
    const T* operator->() const& { return &value_of(*this); }
    // Nobody can have tested a temporary. Use TRY, `or_empty` or `value`.
    void operator*() && = delete;
    void operator->() && = delete;

    // For what cannot fail.
    T value() && { return std::move(value_of(*this)); }
    // For where a failure means the same as nothing, such as a folder that has gone.
    T or_empty() && { return *this ? std::move(value_of(*this)) : T(); }
    const T& or_empty() const& {
        static const T empty{};  // NOLINT(bugprone-dynamic-static-initializers): making it twice is harmless
        return *this ? value_of(*this) : empty;
    }

    // An empty one if there was none.
    Cause failure() const& { return *this ? Cause() : *std::get_if<1>(&state_); }
    Cause failure() && { return *this ? Cause() : std::move(*std::get_if<1>(&state_)); }

private:
    static auto& value_of(auto& self) {
        auto* value = std::get_if<0>(&self.state_);
        if (value == nullptr) self.stop();
        return *value;
    }

    [[noreturn]] void stop() const {
        std::string cause;
        if constexpr (std::same_as<Cause, Error>) cause = failure().message;
        stop_on_bug("a failed result was used", cause);
    }

    std::variant<T, Cause> state_;
};

using Status = Result<std::monostate>;

}  // namespace cordon

// The value of a Result, or else its error returned from the calling function.
#define TRY(expression) TRY_NUMBERED(expression, __COUNTER__)
#define TRY_NUMBERED(expression, number) TRY_NAMED(expression, number)
#define TRY_NAMED(expression, number)                                  \
    ({                                                                 \
        auto tried##number = (expression);                             \
        if (!tried##number) return std::move(tried##number).failure(); \
        std::move(*tried##number);                                     \
    })
