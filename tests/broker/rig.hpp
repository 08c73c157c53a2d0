// The real broker, in this process and on real files, with a stand-in for the kernel's notifications.
//
// This process plays the command too. So a call that the broker leaves to the kernel is not made.
#pragma once

#include "native-helper/broker/core/broker.hpp"

namespace cordon::testing {

struct Answer {
    long value = 0;  // the call's result, or minus its errno
    bool is_left_to_kernel = false;
};

// A folder that is removed afterwards.
class TemporaryFolder {
public:
    TemporaryFolder();
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder();

    const std::string& path() const { return path_; }

private:
    std::string path_;
};

// `work` is a writable repository in which `kept` is denied, and `outside` can only be read.
void lay_out_project(const std::string& root);
BrokerPolicy policy_for_project(const std::string& root);

class BrokerRig {
public:
    explicit BrokerRig(BrokerPolicy policy);
    BrokerRig(const BrokerRig&) = delete;
    BrokerRig& operator=(const BrokerRig&) = delete;
    ~BrokerRig();

    // An argument is a number, or a string whose address is meant.
    Answer call(long number, const auto&... arguments) { return serve(number, {in_register(arguments)...}); }
    // Since it was last asked, with repeats.
    std::vector<control::Denial> denials();

private:
    static uint64_t in_register(const std::string& text) { return reinterpret_cast<uint64_t>(text.c_str()); }
    static uint64_t in_register(std::integral auto number) { return static_cast<uint64_t>(number); }
    Answer serve(long number, const std::array<uint64_t, 6>& arguments);

    BrokerPolicy policy_;
    Fd folder_before_;
    control::ChannelPair channel_;
    helper::broker::CreatedInside created_;
    std::optional<helper::broker::Broker> broker_;
};

}  // namespace cordon::testing
