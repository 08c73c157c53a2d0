// Whom a policy is resolved for.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace cordon {

using Environment = std::map<std::string, std::string, std::less<>>;

// An entry without = is left out.
void add_entry(Environment& environment, std::string_view entry);
std::vector<std::string> entries_of(const Environment& environment);

struct UserContext {
    std::string workspace;  // canonical
    std::string home;       // as the caller spells it; empty if unknown
    Environment environment;
    std::string program_folder;  // where its cordon is installed
    // Variables that were given for this command, and so pass unless the policy withholds them.
    std::set<std::string> offered;
    // The same caller before those were added; null if there are none.
    std::shared_ptr<const UserContext> before_offers;
    // A daemon has no use for a policy on a pipe, and would wait on one for ever.
    bool reads_pipes = true;
    // Then no file is read on its word, since a mistake in a file is reported with some of its content.
    bool holds_token = false;

    static UserContext of_this_process();

    // Offered variables may come from a model, so they choose neither what runs unconfined nor where cordon's
    // own files are.
    const UserContext& trusted() const { return before_offers ? *before_offers : *this; }

    // Nothing if it is unset or empty.
    std::optional<std::string> variable(std::string_view name) const;
    // The absolute entries of PATH.
    std::vector<std::string> search_path() const;

    // By the XDG rules. Each is empty if there is no telling where it is.
    std::string cache_home() const { return xdg_folder("XDG_CACHE_HOME", ".cache"); }
    std::string config_home() const { return xdg_folder("XDG_CONFIG_HOME", ".config"); }
    std::string state_home() const { return xdg_folder("XDG_STATE_HOME", ".local/state"); }
    std::string data_home() const { return xdg_folder("XDG_DATA_HOME", ".local/share"); }
    std::string runtime_folder() const { return xdg_folder("XDG_RUNTIME_DIR", ""); }

    // Where cordond listens; empty if there is no telling.
    std::string socket_path() const;
    // Where it listens for token holders.
    std::string token_socket_path() const;

private:
    std::string xdg_folder(std::string_view name, std::string_view in_home) const;
};

}  // namespace cordon
