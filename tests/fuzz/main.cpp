// libFuzzer's entry points. One program holds every target, and --target=NAME picks one.
#include <cstdio>
#include <random>
#include <tuple>

#include "proto/json/field.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace cordon::fuzz {
namespace {

using Target = void (*)(std::string_view);

// Each has its seeds in seeds/NAME.txt.
constexpr std::array<Named<Target>, 13> targets{{
    {"broker", broker},
    {"control", control},
    {"dns", dns},
    {"git-config", git_config},
    {"glob", glob},
    {"hosts", hosts},
    {"http", http},
    {"no-proxy", no_proxy},
    {"policy", policy},
    {"rpc", rpc},
    {"socks", socks},
    {"ssh-agent", agent_requests},
    {"tool-settings", settings_of_tools},
}};

Target chosen = nullptr;

}  // namespace

void require(bool holds, std::string_view property, std::string_view evidence) {
    if (holds) return;
    std::ignore = std::fputs(concat("not true: ", property, "\n", printable(evidence), "\n").c_str(), stderr);
    std::abort();
}

void require_same(std::string_view left, std::string_view right, std::string_view property) {
    if (left != right) require(false, property, concat(left, "  <>  ", right));
}

void require_printable(std::string_view text) {
    require(printable(text) == text, "a message holds no control character", text);
}

void require_round_trip(const Json& value) {
    const std::string text = to_text(value);
    require(!contains(text, '\n'), "JSON is written on one line", text);
    const Result<Json> again = parse_json(text, "written", JsonDialect::strict);
    require(static_cast<bool>(again), "written JSON can be read", text);
    require_same(text, to_text(*again), "written JSON reads back the same");
}

std::string_view take_line(std::string_view& input) {
    const std::string_view line = input.substr(0, input.find('\n'));
    input.remove_prefix(std::min(line.size() + 1, input.size()));
    return line;
}

std::vector<Pieces> ways_to_split(std::string_view input) {
    std::minstd_rand sizes(std::hash<std::string_view>()(input));
    std::vector<Pieces> ways;
    for (const size_t largest : {size_t{1}, input.size() / 2 + 1}) {
        Pieces& pieces = ways.emplace_back();
        for (size_t at = 0; at < input.size(); at += pieces.back().size()) {
            pieces.push_back(input.substr(at, sizes() % largest + 1));
        }
    }
    return ways;
}

}  // namespace cordon::fuzz

// libFuzzer leaves options with two dashes alone.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
    using namespace cordon;
    const std::vector<std::string> words(*arguments, *arguments + *count);
    for (const auto& [name, target] : fuzz::targets) {
        if (contains(words, concat("--target=", name))) fuzz::chosen = target;
    }
    fuzz::require(fuzz::chosen != nullptr, "--target=NAME names a target");
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
    cordon::fuzz::chosen({reinterpret_cast<const char*>(bytes), size});
    return 0;
}
