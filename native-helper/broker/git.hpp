// Puts git's settings in place. Always as the broker's own copy, since the command may hold the original
// open.
#pragma once

#include <poll.h>

#include "native-helper/broker/place.hpp"
#include "proto/broker_policy.hpp"

namespace cordon::helper::broker {

// No other broker may be acting during either. An error without a number is a denial, and says why.
Status install_git_settings(const std::string& source, const std::string& target, const BrokerPolicy& policy);
// For a folder that is about to become a git folder.
Status secure_git_folder(const std::string& folder, const BrokerPolicy& policy);

// New settings files that are being written directly, as cp and tar do. The command writes to a pipe, and the
// file stays empty unless all of it turns out harmless.
class Drafts {
public:
    struct Rejection {
        std::string path, reason, process;
    };

    // Returns the pipe. With a `model`, the content must equal that file's instead.
    Fd begin(Fd file, std::string path, std::string model, std::string process);
    void watch(std::vector<pollfd>& watched) const;
    std::vector<Rejection> advance(const BrokerPolicy& policy);

private:
    struct Draft {
        Fd pipe, file;
        std::string path, model, process, text;
    };
    std::vector<Draft> drafts_;
};

}  // namespace cordon::helper::broker
