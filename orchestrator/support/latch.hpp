// A descriptor that one thread makes readable, to wake another.
#pragma once

#include "proto/base/fd.hpp"

namespace cordon {

class Latch {
public:
    Latch() : pipe_(make_pipe().or_empty()) {}

    // False if too many files are open.
    explicit operator bool() const { return static_cast<bool>(pipe_.reader); }
    int get() const { return pipe_.reader.get(); }
    // It then stays readable.
    void open() const { (void)write_all(pipe_.writer.get(), "!"); }

private:
    Pipe pipe_;
};

}  // namespace cordon
