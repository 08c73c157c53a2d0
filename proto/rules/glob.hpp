// Globs: `*`, `?` and `[…]` within a name, `**` across folders. A leading dot is nothing special.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cordon {

bool has_wildcard(std::string_view text);
// A pattern that matches only `text`.
std::string quote_wildcards(std::string_view text);

// One name against one pattern. `?` and `[…]` take a whole UTF-8 character; `\` quotes the next one.
bool name_matches(std::string_view pattern, std::string_view name);

// The same for a name in a path. Brackets are common there, as in app/[id], so they also count as plain text.
bool path_name_matches(std::string_view pattern, std::string_view name);
// Pieces of text that are in every name that matches, in either way. None is empty.
std::vector<std::string> plain_pieces(std::string_view pattern);

}  // namespace cordon
