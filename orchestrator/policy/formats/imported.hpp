// Brings another tool's settings to what that tool would make of them, before they are read.
#pragma once

#include "orchestrator/policy/spec/spec.hpp"

namespace cordon {

class ImportedSettings {
public:
    // `rules` is the object that has `filesystem` and `network`. What is changed is told in `notices`.
    ImportedSettings(Json& rules, std::string label, std::vector<std::string>& notices)
        : rules_(&rules), label_(std::move(label)), notices_(&notices) {}

    // A key that is null counts as absent.
    // Drops nulls and decodes base64, so that what follows sees each value as the reader will.
    void simplify();
    // Claude Code takes no notice of a key in the wrong object. One that restricts is moved all the same.
    void tidy_as_claude_code();
    // Whoever wrote the repository wrote these, so they grant no more than their own tool would let them, and
    // never choose a program, place a secret or open TLS.
    void limit_as_projects(bool is_claude_codes);

private:
    Json* object(std::string_view name);
    void tell(const Json& value, std::string_view words);
    void drop(std::string_view object_name, std::string_view key, std::string_view why);
    template <typename Test>
    void drop_entries(std::string_view object_name, std::string_view key, std::string_view why, Test test);
    void relocate(Json member, std::string_view home);

    Json* rules_;
    std::string label_;
    std::vector<std::string>* notices_;
};

// In the project, reached through it, or in the .claude of any folder but the user's own.
bool is_projects_file(const std::string& file, const UserContext& caller);

}  // namespace cordon
