// The orchestrator's one exception. Its message is for the user: the thing, the cause, the way out.
#pragma once

#include <stdexcept>

#include "proto/base/result.hpp"

namespace cordon {

class Failure : public std::runtime_error {
public:
    template <typename First, typename... Parts>
        requires requires(std::string& text, const First& part) { append(text, part); }
    explicit Failure(const First& first, const Parts&... rest) : std::runtime_error(concat(first, rest...)) {}
    // It keeps the number, by which a shortage is known.
    explicit Failure(const Error& cause, const std::string& before = {})
        : std::runtime_error(before + cause.message), number_(cause.number) {}

    Error error() const { return {what(), number_}; }

private:
    int number_ = 0;
};

// The mistake is the caller's: the policy cannot be read, or cannot be met here.
class BadPolicy : public Failure {
public:
    using Failure::Failure;
};

// This machine cannot have a backend at all. Nothing ran, so another may be tried.
class Unavailable : public Failure {
public:
    using Failure::Failure;
};

template <typename T>
T or_throw(Result<T> result) {
    if (!result) throw Failure(result.failure());
    return std::move(*result);
}

}  // namespace cordon
