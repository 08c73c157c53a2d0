#include "orchestrator/policy/network/credentials.hpp"

#include <fcntl.h>

#include "orchestrator/policy/network/extraction.hpp"
#include "orchestrator/policy/network/logins.hpp"
#include "orchestrator/support/random.hpp"
#include "proto/base/fd.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr size_t longest_value = size_t{16} * 1024;
constexpr size_t longest_file = size_t{1} << 20U;
constexpr size_t most_credentials = 256;
constexpr std::string_view unfit = "it is empty, longer than 16 KiB, or not one line of printable ASCII";

// Through no link, since the path was judged as it stands.
Result<std::string> read_exactly(const std::string& path) {
    const Fd folder = TRY(open_exact(AT_FDCWD, std::string(parent_of(path))));
    const Fd file(::openat(folder.get(), std::string(base_name(path)).c_str(),
                           O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    if (!file) return os_error("cannot open it");
    return read_all(file.get(), longest_file);
}

class Maker {
public:
    explicit Maker(Policy& policy) : policy_(&policy) {}

    void from_vault(const SecretBinding& secret, const std::string& value) {
        if (!fits_a_header(value)) fail(secret, concat("cannot go into a header: ", unfit));
        policy_->stand_ins[secret.variable] = placeholder_for(secret, value);
    }

    void from_variable(const SecretBinding& secret, const UserContext& caller) {
        const std::optional<std::string> value = caller.variable(secret.name);
        if (!value) return;
        if (const auto shown = masked(secret, *value)) policy_->stand_ins[secret.variable] = *shown;
    }

    // Only one that the command could read anyway, or the proxy would send what the policy hides.
    void from_file(const SecretBinding& secret) {
        const Location file = locate(secret.name);
        if (file.kind == FileKind::missing || !policy_->rules.decide(secret.name).read) return;
        if (file.kind != FileKind::file) fail(secret, "is not a file; name the file that holds it");
        if (file.names > 1) notify(secret, "has other hard links, which are not masked");
        std::vector<Substitute>& copies = policy_->substitutes;
        auto copy = std::ranges::find(copies, secret.name, &Substitute::path);
        if (copy == copies.end()) {
            Result<std::string> content = read_exactly(secret.name);
            if (!content) fail(secret, concat("cannot be masked: ", content.failure().message));
            copy = copies.insert(copy, Substitute{secret.name, std::move(*content)});
        }
        copy->content = masked(secret, copy->content).value_or("");
        copy->hides_secret = true;
    }

    std::vector<Credential> made;

private:
    static std::string about(const SecretBinding& secret, std::string_view words) {
        return concat(secret.origin, ": the secret ", quote(secret.name), " ", words);
    }

    [[noreturn]] static void fail(const SecretBinding& secret, std::string_view complaint) {
        throw BadPolicy(about(secret, complaint));
    }

    void notify(const SecretBinding& secret, std::string_view words) {
        policy_->notices.push_back(about(secret, words));
    }

    std::string placeholder_for(const SecretBinding& secret, std::string_view value) {
        if (made.size() == most_credentials) fail(secret, concat("is one of more than ", most_credentials));
        std::string placeholder = new_placeholder();
        if (fits_a_header(value)) {
            made.push_back(
                {secret.name, placeholder, std::string(value), secret.hosts, secret.allows_plain_http});
        } else {
            notify(secret, concat("is masked but cannot be sent: ", unfit, R"(; use "extract")"));
        }
        return placeholder;
    }

    // Nothing if the command is to have none of it.
    std::optional<std::string> masked(const SecretBinding& secret, std::string_view text) {
        const Extraction& extraction = secret.extraction;
        const std::vector<std::string_view> parts = secret_parts(secret, text);
        if (parts.empty() && !extraction.pattern.empty()) {
            if (extraction.if_none == Extraction::IfNone::deny) return std::nullopt;
            if (extraction.if_none == Extraction::IfNone::error)
                fail(secret, R"(has no match for "extract")");
            notify(secret, R"(has no match for "extract", so the command sees all of it)");
        }
        // A value comes before any that it starts with.
        std::map<std::string_view, std::string, std::greater<>> placeholders;
        for (const std::string_view part : parts) {
            if (!placeholders.contains(part)) placeholders[part] = placeholder_for(secret, part);
        }
        std::string shown;
        const auto copy_between = [&](const char* from, const char* to) {
            std::string between(from, to);
            for (const auto& [value, placeholder] : placeholders) {
                if (extraction.masks_duplicates) between = replace_all(between, value, placeholder);
            }
            shown += between;
        };
        const char* done = text.begin();
        for (const std::string_view part : parts) {
            // A group in a lookahead can reach into the next.
            copy_between(done, std::max(done, part.begin()));
            shown += placeholders[part];
            done = std::max(done, part.end());
        }
        copy_between(done, text.end());
        return shown;
    }

    static std::vector<std::string_view> secret_parts(const SecretBinding& secret, std::string_view text) {
        if (secret.extraction.pattern.empty()) {
            const std::string_view line = text.substr(0, text.find_last_not_of("\r\n") + 1);
            return line.empty() ? std::vector<std::string_view>() : std::vector{line};
        }
        Result<std::vector<std::string_view>> parts = extract(secret.extraction.pattern, text);
        if (!parts) fail(secret, concat("cannot be masked: ", parts.failure().message));
        return std::move(*parts);
    }

    Policy* policy_;
};

}  // namespace

bool fits_a_header(std::string_view value) {
    return !value.empty() && value.size() <= longest_value &&
           std::ranges::all_of(value, [](char letter) { return letter >= ' ' && letter <= '~'; });
}

std::string new_placeholder() {
    return "cordon_placeholder_" + random_hex(16);
}

std::vector<Credential> make_credentials(Policy& policy, const UserContext& caller,
                                         const SecretValues& from_vault) {
    Maker maker(policy);
    for (const SecretBinding& secret : policy.network.secrets) {
        switch (secret.source) {
        case SecretSource::vault: maker.from_vault(secret, from_vault.at(secret.name)); break;
        case SecretSource::variable: maker.from_variable(secret, caller); break;
        case SecretSource::file: maker.from_file(secret); break;
        case SecretSource::settings:
            std::ranges::move(find_logins(secret, caller, policy), std::back_inserter(maker.made));
            break;
        }
    }
    return std::move(maker.made);
}

void replace_values(std::span<const Credential> credentials, std::string& text) {
    constexpr size_t shortest = 8;
    for (const Credential& each : credentials) {
        if (each.value.size() >= shortest) text = replace_all(text, each.value, each.placeholder);
    }
}

}  // namespace cordon
