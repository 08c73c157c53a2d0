// Reads a Seatbelt profile and decides as the kernel is understood to: the last matching rule of an operation
// wins; if none matches, those of its wildcard are asked, and then the default.
#pragma once

#include <regex.h>

#include <map>
#include <memory>
#include <optional>
#include <stdexcept>

#include "orchestrator/backends/seatbelt/sbpl.hpp"
#include "proto/base/text.hpp"
#include "proto/rules/paths.hpp"

class Sbpl {
public:
    explicit Sbpl(const cordon::seatbelt::Profile& profile) {
        for (const std::string& entry : profile.parameters) {
            parameters_[entry.substr(0, entry.find('='))] = entry.substr(entry.find('=') + 1);
        }
        const std::string text = profile.text + ")";
        std::string_view rest = text;
        rules_ = read_list(rest).items;
        if (!rest.empty()) throw std::runtime_error("a parenthesis too many");
    }

    std::string kind_of_file = "REGULAR-FILE";

    // `subject` is a path, a service's name or HOST:PORT.
    bool allows(const std::string& operation, const std::string& subject = "") {
        for (std::string name = operation;;) {
            if (const std::optional<bool> verdict = last_match(name, subject)) return *verdict;
            if (name.rfind('-') == std::string::npos) return last_match("default", subject).value();
            name = name.substr(0, name.rfind('-')) + "*";
        }
    }

private:
    struct Form {
        std::string word;
        std::vector<Form> items;
    };

    static Form read_list(std::string_view& text) {
        const auto take = [&](size_t length) {
            return std::string(std::exchange(text, text.substr(length)).substr(0, length));
        };
        Form list;
        for (;;) {
            const char letter = text.at(0);
            if (!cordon::contains(std::string_view("() \n;#\""), letter)) {
                list.items.push_back({take(text.find_first_of("() \n"))});
                continue;
            }
            take(1);
            if (letter == ')') return list;
            if (letter == '(') list.items.push_back(read_list(text));
            if (letter == ';') take(text.find('\n'));
            if (letter == '"') {
                list.items.push_back({take(text.find('"'))});
                take(1);
            }
        }
    }

    std::optional<bool> last_match(const std::string& operation, const std::string& subject) {
        std::optional<bool> verdict;
        for (const Form& rule : rules_) {
            if (std::ranges::count(rule.items, operation, &Form::word) == 0) continue;
            bool has_filter = false;
            bool matches = false;
            for (const Form& item : rule.items) {
                if (item.items.empty() || item.items[0].word == "with") continue;
                has_filter = true;
                matches = matches || holds(item, subject);
            }
            if (matches || !has_filter) verdict = rule.items[0].word == "allow";
        }
        return verdict;
    }

    bool holds(const Form& filter, const std::string& subject) {
        const std::string& kind = filter.items.at(0).word;
        const auto part_holds = [&](const Form& part) { return holds(part, subject); };
        if (kind == "require-all") return std::ranges::all_of(std::span(filter.items).subspan(1), part_holds);
        if (kind == "require-not") return !part_holds(filter.items.at(1));
        // Services go by their global names.
        if (kind == "xpc-service-name-prefix") return false;
        if (kind == "vnode-type") return filter.items.at(1).word == kind_of_file;
        const Form& last = filter.items.back();
        const std::string& value = last.items.empty() ? last.word : parameters_.at(last.items.at(1).word);
        if (kind == "literal" || kind.ends_with("-name")) return subject == value;
        if (kind.ends_with("-name-prefix")) return subject.starts_with(value);
        if (kind == "subpath") return subject.starts_with('/') && cordon::is_within(subject, value);
        if (kind == "regex") return ::regexec(compiled(value), subject.c_str(), 0, nullptr, 0) == 0;
        if (kind == "extension") return false;
        if (kind != "remote" && kind != "local") throw std::runtime_error("unknown filter " + kind);
        if (subject.starts_with('/')) return false;
        return value == "*:*" || value == subject ||
               (value == "localhost:*" && subject.starts_with("localhost:"));
    }

    const regex_t* compiled(const std::string& pattern) {
        std::shared_ptr<regex_t>& known = expressions_[pattern];
        if (known) return known.get();
        auto made = std::make_unique<regex_t>();
        if (::regcomp(made.get(), pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
            throw std::runtime_error("malformed: " + pattern);
        }
        known.reset(made.release(), [](regex_t* each) { ::regfree(std::unique_ptr<regex_t>(each).get()); });
        return known.get();
    }

    std::map<std::string, std::string> parameters_;
    std::vector<Form> rules_;
    std::map<std::string, std::shared_ptr<regex_t>> expressions_;
};
