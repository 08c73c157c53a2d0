// Errors as values, for code that is also built without exceptions.
#pragma once

#include <cerrno>
#include <cstring>
#include <optional>
#include <string>
#include <utility>
#include <variant>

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

template <typename T>
class [[nodiscard]] Result {
public:
    Result() = default;
    Result(T value) : value_(std::move(value)) {}
    Result(Error failure) : failure_(std::move(failure)) {}

    explicit operator bool() const { return !failure_.has_value(); }
    T& operator*() { return value_; }
    const T& operator*() const { return value_; }
    T* operator->() { return &value_; }
    const T* operator->() const { return &value_; }
    Error failure() const { return failure_.value_or(Error{}); }

private:
    T value_{};
    std::optional<Error> failure_;
};

using Status = Result<std::monostate>;

}  // namespace cordon

// The value of a Result, or else its error returned from the calling function.
#define TRY(expression) TRY_NUMBERED(expression, __COUNTER__)
#define TRY_NUMBERED(expression, number) TRY_NAMED(expression, number)
#define TRY_NAMED(expression, number)                       \
    ({                                                      \
        auto tried##number = (expression);                  \
        if (!tried##number) return tried##number.failure(); \
        std::move(*tried##number);                          \
    })
