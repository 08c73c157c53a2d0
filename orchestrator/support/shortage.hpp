// Trouble that says nothing about a file or a backend, and may be over in a moment.
#pragma once

#include <algorithm>
#include <array>
#include <stdexcept>

#include "proto/base/result.hpp"

namespace cordon {

// Not a Failure, so that what does without a file, blames the policy or tries another backend lets it pass.
class Shortage : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

inline constexpr std::array shortages{EMFILE, ENFILE, ENOMEM, EAGAIN, EIO};

inline void throw_if_shortage(const Error& cause) {
    if (std::ranges::count(shortages, cause.number) > 0) throw Shortage(cause.message);
}

// For a result whose other errors mean that there is nothing there.
template <typename T>
Result<T> unless_shortage(Result<T> result) {
    throw_if_shortage(result.failure());
    return result;
}

}  // namespace cordon
