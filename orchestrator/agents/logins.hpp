// An agent's login, which is all that its workspaces share.
//
// Agents replace their login files by rename, so those cannot be mounted. Each workspace has files of its own
// instead, for as long as the agent runs there, and changes travel through a store. For each such home the
// store also has what was last agreed with it, which tells who has changed what. A refresh token works only
// once, so an old login must never replace a newer one, and a change that a killed run has left behind is
// fetched by the next start in any workspace.
#pragma once

#include "orchestrator/agents/profile.hpp"
#include "orchestrator/state/store.hpp"

namespace cordon::agents {

// Every member blocks, and throws on trouble.
class SharedLogin {
public:
    // Puts the login into `home`, a private home's folder on the host.
    SharedLogin(const Profile& profile, const UserContext& owner, std::string home);

    // Passes changes on, both ways. It is cheap if there are none.
    void exchange();
    // The last to leave a home takes the login out of it, so that other commands there do not find it.
    void leave();

    static bool is_saved(const Profile& profile, const UserContext& owner);

private:
    enum class Sweep : uint8_t { fetch, clear };

    std::string users_file(const std::string& home) const;
    bool is_in_use(const std::string& home) const;
    bool is_agreed(const Json& content) const;
    void exchange_with(Json& content) const;
    void sweep(Json& content, Sweep sweep) const;
    void sweep_abandoned_homes() const;

    const Profile* profile_;
    Store store_;
    std::string home_;
    Fd in_use_;
    std::string stamps_;
};

}  // namespace cordon::agents
