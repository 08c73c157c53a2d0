// Why a check of a file's or folder's content did not pass.
#pragma once

#include "proto/rules/reason.hpp"

namespace cordon {

struct Objection {
    enum class Kind : uint8_t {
        forbidden,
        not_harmless,  // a git setting, which filesystem.allowGitConfig would let through
        undecided,     // the engine has a question to answer first
        failed,        // a system call did, with `number`
    };

    Objection() = default;
    Objection(Kind its_kind, std::string what = {}) : kind(its_kind), message(std::move(what)) {}
    Objection(Error cause)
        : kind(cause.number == 0 ? Kind::forbidden : Kind::failed),
          message(std::move(cause.message)),
          number(cause.number) {}

    bool is_undecided() const { return kind == Kind::undecided; }
    // The same, with words before its message.
    Objection after(std::string_view start) const {
        Objection longer = *this;
        longer.message.insert(0, start);
        return longer;
    }

    Kind kind = Kind::forbidden;
    std::string message;
    int number = 0;
};

using Check = Result<std::monostate, Objection>;

// `outcome` says what was done about it.
inline Reason reason_for(const Objection& objection, std::string_view outcome = {}) {
    const bool is_setting = objection.kind == Objection::Kind::not_harmless;
    return {is_setting ? Reason::git_setting_not_harmless : Reason::content,
            {concat(objection.message, outcome)}};
}

template <typename... Parts>
Objection not_harmless(const Parts&... parts) {
    return {Objection::Kind::not_harmless, concat(parts...)};
}

}  // namespace cordon
