// New files that git obeys and that are being written directly, as cp and tar write settings. The command
// writes to a pipe, and the file gets only what turns out harmless.
#pragma once

#include <poll.h>

#include "proto/base/fd.hpp"

namespace cordon::helper::broker {

struct Context;

class Drafts {
public:
    // Returns the pipe. With a `model`, the content must equal that file's instead.
    Fd begin(Fd file, std::string path, std::string model, std::string process);
    void watch(std::vector<pollfd>& watched) const;
    void advance(Context& context);

private:
    struct Draft {
        Fd pipe, file;
        std::string path, model, process, text;
    };

    static void finish(Context& context, Draft& draft);

    std::vector<Draft> drafts_;
};

}  // namespace cordon::helper::broker
