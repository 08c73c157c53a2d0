// Keys in the desktop's keyring, through secret-tool.
#pragma once

#include <chrono>

#include "orchestrator/policy/spec/user_context.hpp"
#include "orchestrator/vault/crypto.hpp"

namespace cordon {

// All but `forget` throw, naming the cause.
class Keyring {
public:
    // `patience` bounds each call, which may wait for the user to unlock the keyring.
    Keyring(const UserContext& owner, std::chrono::seconds patience);

    void store(const std::string& id, const Sensitive& key) const;
    Sensitive look_up(const std::string& id) const;
    void forget(const std::string& id) const noexcept;

private:
    // Returns what it printed.
    Sensitive call(std::vector<std::string> words, const std::string& id, std::string_view input) const;

    std::string program_;
    std::vector<std::string> environment_;
    std::chrono::seconds patience_;
};

}  // namespace cordon
