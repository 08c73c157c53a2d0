#include "proto/rules/origin.hpp"

namespace cordon {
namespace {

struct Spelling {
    Origin::Kind kind;
    std::string_view name;           // as it is stored
    std::string_view before, after;  // the label, as it is shown
    bool has_label = false;
};

// In the order in which a text is tried against them.
constexpr auto spellings = std::to_array<Spelling>({
    {Origin::claudes_default, "claudesDefault", "Claude Code's default"},
    {Origin::token, "token", "the token"},
    {Origin::protection, "protection", "built-in protection"},
    {Origin::private_folder, "privateFolder", "private folder"},
    {Origin::hidden_home, "hiddenHome", "the home folder is hidden"},
    {Origin::toolchain, "toolchain", "toolchain on PATH"},
    {Origin::machine, "machine", "a description of the machine"},
    {Origin::git, "git", "git"},
    {Origin::work_tree, "workTree", "the work tree, for git alone"},
    {Origin::cache, "cache", "package cache"},
    {Origin::wasm, "wasm", "WASI runtime"},
    {Origin::authority, "authority", "the sandbox's certificate authority"},
    {Origin::signing, "signing", "the signing of commits"},
    {Origin::preset, "preset", "preset ", "", true},
    {Origin::tool_grant, "toolGrant", "granted to ", "", true},
    {Origin::saved, "saved", "saved for ", "", true},
    {Origin::agent, "agent", "the profile of ", "", true},
    {Origin::srt_allow_read, "srtAllowRead", "", " (allowRead)", true},
    {Origin::flag, "flag", "--", "", true},
    {Origin::variable, "variable", "$", "", true},
    {Origin::file, "file", "", "", true},
    {Origin::internal, "internal", "", "", true},
});

const Spelling& spelling_of(Origin::Kind kind) {
    const auto* found = std::ranges::find(spellings, kind, &Spelling::kind);
    ASSERT(found != spellings.end());
    return *found;
}

bool fits(const Spelling& spelling, std::string_view text) {
    if (!spelling.has_label) return text == spelling.before;
    return text.starts_with(spelling.before) && text.substr(spelling.before.size()).ends_with(spelling.after);
}

}  // namespace

std::string Origin::text() const {
    const Spelling& spelling = spelling_of(kind_);
    return concat(spelling.before, label_, spelling.after);
}

void Origin::write_to(Json& rule) const {
    rule.set("origin", Json::bytes(text())).set("originKind", Json::bytes(spelling_of(kind_).name));
}

// Tokens of release 0.1.0 have only the text, and there it was the text that decided.
Origin Origin::read_from(const Field& rule) {
    const std::string text = rule["origin"].text();
    const Field stored_kind = rule["originKind"];
    const std::string name = stored_kind.text();
    for (const Spelling& each : spellings) {
        if ((stored_kind && each.name != name) || !fits(each, text)) continue;
        return {each.kind,
                text.substr(each.before.size(), text.size() - each.before.size() - each.after.size())};
    }
    stored_kind.reject("is not the kind of that origin");
    return {};
}

void append(std::string& to, const Origin& origin) {
    to += origin.text();
}

}  // namespace cordon
