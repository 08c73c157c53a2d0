#include "orchestrator/audit/redact.hpp"

#include <array>

#include "orchestrator/policy/commands/environment.hpp"
#include "orchestrator/policy/commands/secret_names.hpp"
#include "proto/base/text.hpp"

namespace cordon {
namespace {

using namespace std::string_view_literals;

constexpr size_t nowhere = std::string_view::npos;
// Shorter values, such as "true", turn up everywhere.
constexpr size_t shortest_known_value = 8;

bool is_lower(char letter) {
    return letter >= 'a' && letter <= 'z';
}

bool is_upper(char letter) {
    return letter >= 'A' && letter <= 'Z';
}

bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

bool is_joint(char letter) {
    return letter == '_' || letter == '-' || letter == '.';
}

bool is_in_name(char letter) {
    return is_lower(letter) || is_upper(letter) || is_digit(letter) || is_joint(letter);
}

bool is_quote(char letter) {
    return letter == '"' || letter == '\'';
}

// Narrower than other names, since "auth: fix the login" is a commit message.
bool is_secret_header(std::string_view name) {
    constexpr std::array plain{"authorization"sv, "cookie"sv, "password"sv, "apikey"sv, "api_key"sv};
    return contains(name, '-') ? is_secret_name(name) : contains(plain, ascii_lower(name));
}

bool is_secret_flag(std::string_view word) {
    return word.starts_with('-') && std::ranges::all_of(word, is_in_name) && is_secret_name(word);
}

// -c, -ec and the like.
bool is_short_flag(std::string_view word, char last) {
    return word.size() > 1 && word[0] == '-' && word[1] != '-' && word.back() == last;
}

bool is_curls_login_flag(std::string_view word) {
    return word == "--user" || word == "--proxy-user" || is_short_flag(word, 'u') || is_short_flag(word, 'U');
}

bool starts_with_token(std::string_view text) {
    constexpr std::array more_prefixes{"ghr_"sv,   "npm_"sv,    "sk_test_"sv,  "rk_live_"sv,
                                       "whsec_"sv, "xoxa-"sv,   "xapp-"sv,     "ya29."sv,
                                       "hvs."sv,   "dop_v1_"sv, "cordon_tk_"sv};
    constexpr size_t shortest = 20;
    if (text.size() < shortest) return false;
    const std::string_view head = text.substr(0, 2 * shortest);
    // Otherwise it is a name, such as hf_hub_download_timeout.
    const bool is_random =
        std::ranges::any_of(head, [](char each) { return is_digit(each) || is_upper(each); });
    return is_random && (looks_like_a_secret(head) || std::ranges::any_of(more_prefixes, [&](auto prefix) {
                             return head.starts_with(prefix);
                         }));
}

struct Context {
    bool is_one_word = false;  // so a value runs to its end, spaces or not
    bool is_for_curl = false;  // to other programs, -u 1000:1000 is no login
};

// Every rule looks at the text as it was given, so that none can spoil another's match.
class SecretSearch {
public:
    SecretSearch(std::string_view text, Context context) : text_(text), context_(context) {}

    std::string redact(const std::vector<std::string>& known_values) {
        find_values(known_values);
        find_private_keys();
        find_url_logins();
        find_by_names();
        std::ranges::sort(spans_);
        std::string clean;
        size_t done = 0;
        for (const auto& [start, end] : spans_) {
            if (start > done || clean.empty()) {
                clean.append(text_.substr(done, start - done)).append(redaction_mark);
            }
            done = std::max(done, end);
        }
        return clean.append(text_.substr(done));
    }

private:
    char at(size_t offset) const { return offset < text_.size() ? text_[offset] : '\0'; }
    char before(size_t offset) const { return offset > 0 ? text_[offset - 1] : '\0'; }
    size_t bounded(size_t offset) const { return std::min(offset, text_.size()); }
    size_t next_of(std::string_view set, size_t from) const {
        return bounded(text_.find_first_of(set, from));
    }
    std::string_view between(size_t start, size_t end) const { return text_.substr(start, end - start); }

    size_t after_blanks(size_t from) const {
        while (at(from) == ' ' || at(from) == '\t' || (at(from) == '\\' && at(from + 1) == '\n')) {
            from += at(from) == '\\' ? 2 : 1;
        }
        return from;
    }

    size_t hide(size_t start, size_t end) {
        if (end > start) spans_.emplace_back(start, end);
        return end;
    }

    void find_values(const std::vector<std::string>& values) {
        if (values.empty() || text_.size() < shortest_known_value) return;
        const std::string lower = ascii_lower(text_);
        for (const std::string& value : values) {
            for (size_t start = 0; (start = lower.find(value, start)) != nowhere;) {
                start = hide(start, start + value.size());
            }
        }
    }

    void find_private_keys() {
        for (size_t start = 0; (start = text_.find("-----BEGIN ", start)) != nowhere;) {
            const size_t label_end = bounded(text_.find("-----", start + 5));
            const bool is_private = between(start, label_end).find("PRIVATE KEY") != nowhere;
            start = is_private ? hide(bounded(label_end + 5), bounded(text_.find("-----END", label_end)))
                               : label_end;
        }
    }

    // The user's name goes too: some services take the token there.
    void find_url_logins() {
        constexpr size_t longest_user_name = 15;
        for (size_t start = 0; (start = text_.find("://", start)) != nowhere;) {
            start += 3;
            const std::string_view authority = between(start, next_of("/ \t\n", start));
            const size_t length = authority.rfind('@');
            if (length == nowhere) continue;
            if (contains(authority.substr(0, length), ':') || length > longest_user_name) {
                hide(start, start + length);
            }
        }
    }

    void find_by_names() {
        size_t value_end = 0;  // values are not searched for names again, which keeps the time linear
        for (size_t start = 0; start < text_.size(); ++start) {
            size_t end = start;
            while (is_in_name(at(end))) ++end;
            if (end == start) continue;
            find_token(start, end);
            if (between(start, end) == "curl") context_.is_for_curl = true;
            if (start >= value_end) value_end = hide_value_of(start, end);
            start = end;
        }
    }

    void find_token(size_t start, size_t end) {
        for (size_t from = start; from < end; ++from) {
            if ((from == start || is_joint(before(from))) && starts_with_token(between(from, end))) {
                hide(from, end);
                return;
            }
        }
    }

    // The closing quote, or else the end.
    size_t end_of_quoted(char quote, size_t from) const {
        while (from < text_.size() && text_[from] != quote) from += text_[from] == '\\' ? 2 : 1;
        return bounded(from);
    }

    // As a shell would see it, but a quote that closes nothing belongs to the text around the word.
    size_t end_of_word(size_t start) const {
        if (at(start) == '\\' && is_quote(at(start + 1))) {
            return bounded(bounded(text_.find(text_.substr(start, 2), start + 2)) + 2);
        }
        size_t end = start;
        while (end < text_.size() && !contains(" \t\n;&|<>()"sv, text_[end])) {
            if (is_quote(text_[end])) {
                const size_t closing = end_of_quoted(text_[end], end + 1);
                if (closing == text_.size() && end > start) break;
                end = closing;
            }
            end += at(end) == '\\' ? 2 : 1;
        }
        return bounded(end);
    }

    size_t end_of_value(size_t name, size_t value) const {
        if (name == 0 && context_.is_one_word) return text_.size();
        if (is_quote(before(name)) && at(value) != before(name)) return end_of_quoted(before(name), value);
        return end_of_word(value);
    }

    size_t hide_login(size_t name, size_t value, char sign) {
        const size_t end = end_of_value(name, value);
        return contains(between(value, end), sign) ? hide(value, end) : end;
    }

    size_t hide_assigned(size_t start, size_t end) {
        const std::string_view name = between(start, end);
        if (before(start) == '?' || (before(start) == '&' && before(start - 1) != '&')) {
            if (!is_secret_parameter(name)) return end;
            return hide(end + 1, is_quote(at(end + 1)) ? end_of_word(end + 1) : next_of("& \t\n\"'", end));
        }
        if (is_secret_name(name)) return hide(end + 1, end_of_value(start, end + 1));
        // Proxy variables may leave out the scheme.
        const bool is_bare_proxy = ascii_lower(name).ends_with("proxy") &&
                                   text_.substr(end, "='socks5h://"sv.size()).find("://") == nowhere;
        return is_bare_proxy ? hide_login(start, end + 1, '@') : end;
    }

    size_t hide_header(size_t start, size_t colon) {
        const size_t value = after_blanks(colon + 1);
        if (is_quote(at(value)) || (start == 0 && context_.is_one_word)) {
            return hide(value, end_of_value(start, value));
        }
        if (is_quote(before(start))) return hide(value, end_of_quoted(before(start), value));
        return hide(value, next_of("\n\"'", value));
    }

    // Returns the end of what it dealt with.
    size_t hide_value_of(size_t start, size_t end) {
        const std::string_view name = between(start, end);
        if (context_.is_for_curl && is_curls_login_flag(name) && at(end) != ':') {
            return hide_login(start, at(end) == '=' ? end + 1 : after_blanks(end), ':');
        }
        if (context_.is_for_curl && name.starts_with("-u")) return hide_login(start, start + 2, ':');
        if (at(end) == '=') return hide_assigned(start, end);
        if (before(start) == '/') return end;
        if (at(end) == ':') return is_secret_header(name) ? hide_header(start, end) : end;

        // A member of a JSON object, whose quotes may be escaped for the shell.
        const size_t quote = at(end) == '\\' ? end + 1 : end;
        if (is_quote(at(quote)) && at(quote + 1) == ':' && is_secret_name(name)) {
            const size_t value = after_blanks(quote + 2);
            return hide(value, is_quote(at(value)) ? bounded(end_of_quoted(at(value), value + 1) + 1)
                                                   : end_of_word(value));
        }
        const size_t value = after_blanks(end);
        return value > end && at(value) != '-' && is_secret_flag(name) ? hide(value, end_of_word(value))
                                                                       : end;
    }

    std::string_view text_;
    Context context_;
    std::vector<std::pair<size_t, size_t>> spans_;
};

}  // namespace

Redactor::Redactor(const Environment& known) {
    for (const auto& [name, value] : known) {
        if (value.size() >= shortest_known_value && (is_secret_name(name) || looks_like_a_secret(value))) {
            values_.push_back(ascii_lower(value));
        }
    }
}

std::string Redactor::text(std::string_view text) const {
    return SecretSearch(text, {}).redact(values_);
}

std::string Redactor::argument(std::span<const std::string> argv, size_t index) const {
    const std::string& word = argv[index];
    const auto earlier = [&](size_t back) {
        return index >= back ? std::string_view(argv[index - back]) : "";
    };
    const auto is_curl = [](std::string_view each) { return each == "curl" || each.ends_with("/curl"); };
    const bool may_be_login = contains(word, ':');
    const Context context{
        .is_one_word = !is_short_flag(earlier(earlier(1) == "--" ? 2 : 1), 'c'),
        .is_for_curl = may_be_login && std::ranges::any_of(argv.first(index), is_curl),
    };
    if ((is_secret_flag(earlier(1)) && !word.starts_with("--")) ||
        (context.is_for_curl && is_curls_login_flag(earlier(1)))) {
        return std::string(redaction_mark);
    }
    return SecretSearch(word, context).redact(values_);
}

}  // namespace cordon
