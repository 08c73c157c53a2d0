// Where one workspace's private home is kept: homes/KEY in the state folder. docs/reference/home.md has the
// layout.
#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "orchestrator/workspace/workspace.hpp"
#include "proto/base/fd.hpp"

namespace cordon::home {

// A home is shared only by commands with like rights, since one can leave in it what the next will run or
// read. Mounts lay the real home's grants over it, but the landlock backend needs links, and so has homes of
// its own.
struct Variant {
    bool is_linked = false;
    bool is_read_only = false;  // the workspace is
    std::string token;          // the id of the holder's

    std::string name() const {
        return concat(is_linked ? "linked" : "home", is_read_only ? "-read-only" : "",
                      token.empty() ? "" : "-token-", token);
    }
    static bool is_a_holders(std::string_view name) { return name.find("-token-") != std::string_view::npos; }
};

struct Record {
    std::string workspace;
    uint64_t gone_since = 0;        // in seconds since 1970; 0 unless it was found to be gone
    std::set<std::string> caches;   // one for each folder that a command has started in
    std::set<std::string> entries;  // that cordon has made for mounts and links, each after its variant
    std::map<std::string, std::string>
        copies;  // the digest of each as it was written, by its path on the host

    bool operator==(const Record&) const = default;
};

std::string homes_folder(const std::string& state);

// Locked against every other cordon for as long as it lives. Every member throws on trouble.
class HomeStore {
public:
    enum class IfAbsent : uint8_t { create, give_up };
    static std::optional<HomeStore> open(const std::string& state, const std::string& key,
                                         IfAbsent if_absent);

    const std::string& path() const { return path_; }
    // By name.
    std::vector<std::string> variants() const;
    Record read() const;
    void write(const Record& record) const;

    bool is_in_use() const;
    // It counts as in use until this is closed.
    Fd use() const;
    void remove() const;

private:
    HomeStore(std::string path, Fd folder)
        : path_(std::move(path)), folder_(std::make_shared<Unlocking>(std::move(folder))) {}

    // Closing is not enough if another thread has forked meanwhile.
    struct Unlocking {
        explicit Unlocking(Fd locked) : fd(std::move(locked)) {}
        Unlocking(const Unlocking&) = delete;
        Unlocking& operator=(const Unlocking&) = delete;
        ~Unlocking();
        Fd fd;
    };

    Fd open_users_file() const;

    std::string path_;
    std::shared_ptr<Unlocking> folder_;
};

}  // namespace cordon::home
