// Where a rule came from. Decisions go by its kind; its text is only ever shown.
#pragma once

#include "proto/json/field.hpp"

namespace cordon {

class Origin {
public:
    enum class Kind : uint8_t {
        // Written by someone. Each has a label that says where.
        file,
        flag,
        preset,
        srt_allow_read,  // which reopens a denyRead of the same path
        tool_grant,
        saved,     // by `cordon allow`; the label says for which projects
        agent,     // an agent's profile; the label is its name
        variable,  // a file that one of the user's variables names; the label is the variable's name
        internal,  // one of cordon's own that no decision singles out
        // Added by cordon. Each has fixed words.
        claudes_default,
        token,
        protection,
        private_folder,
        hidden_home,
        toolchain,
        machine,
        git,
        work_tree,
        cache,
        wasm,
        authority,
        signing,
    };
    using enum Kind;

    Origin() = default;
    Origin(Kind kind, std::string label = {}) : kind_(kind), label_(std::move(label)) {}

    Kind kind() const { return kind_; }
    const std::string& label() const { return label_; }
    std::string text() const;

    bool is(Kind kind) const { return kind_ == kind; }
    bool is_any_of(std::initializer_list<Kind> kinds) const { return contains(kinds, kind_); }
    bool operator==(const Origin&) const = default;

    // As members of a rule's object, which tokens store.
    void write_to(Json& rule) const;
    static Origin read_from(const Field& rule);

private:
    Kind kind_ = internal;
    std::string label_;
};

// For `concat`.
void append(std::string& to, const Origin& origin);

}  // namespace cordon
