// A JSON file in the state folder, with a format version. It is replaced whole or not at all.
#pragma once

#include <functional>

#include "orchestrator/policy/spec/user_context.hpp"
#include "proto/base/fd.hpp"
#include "proto/json/field.hpp"

namespace cordon {

// Every member throws on trouble, and then leaves the file as it was. That includes a file that others can
// read, and one of a newer version.
class Store {
public:
    Store(const UserContext& owner, std::string name, int version);
    // For one further down, in a folder that the caller has locked.
    Store(const std::string& folder_path, Fd folder, std::string name, int version);

    const std::string& path() const { return path_; }

    // An object, which holds only "version" if there is no file yet. It waits for no writer.
    Json read() const;

    // Reads, changes and writes under a lock. Nothing is written if `change` throws.
    void update(const std::function<void(Json&)>& change) const;
    void write(const Json& content) const;

private:
    Status replace_with(std::string_view text) const;

    std::string name_;
    std::string path_;
    int version_;
    Fd folder_;
};

}  // namespace cordon
