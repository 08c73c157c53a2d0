// Overwrites secrets in what a server sends with as many asterisks, so that no length changes. Pure.
#pragma once

#include <bitset>
#include <string>
#include <vector>

namespace cordon::proxy {

// It finds a value in either letter case, and with any of its characters escaped as in a URL, JSON or HTML.
class Masker {
public:
    // Also as it would appear anywhere in base64 text. It must be printable ASCII.
    void add(std::string_view value);
    void add_spelling(std::string_view text);

    std::string whole(std::string text) const;

    // For a stream: what can be passed on by now. The end of a word is held back until more comes. How much
    // never depends on how like a secret it looks, or a command could test guesses one letter at a time.
    std::string feed(std::string_view piece);
    std::string finish();

private:
    void add_in_every_form(std::string_view value);
    // Masks in `shown` the matches in `text` that start before its end. Returns where the last one ends.
    size_t mask(std::string_view text, std::string& shown, size_t masked_until) const;
    std::string release(size_t count);

    std::vector<std::string> spellings_;  // in lower case
    std::bitset<size_t{1} << 16U> first_pairs_;
    size_t most_held_ = 0;
    bool has_unusual_letters_ = false;

    std::string held_;
    size_t held_masked_ = 0;  // how much of it a match that was passed on covers
};

}  // namespace cordon::proxy
