#include <fcntl.h>

#include <charconv>
#include <climits>

#include "orchestrator/support/process.hpp"
#include "proto/base/fd.hpp"

namespace cordon::platform {
namespace {

std::string text_in_proc(const std::string& path) {
    constexpr size_t most_bytes = size_t{8} << 20U;
    const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    return read_all(file.get(), most_bytes).or_empty();
}

std::string link_in_proc(const std::string& path) {
    std::string target(PATH_MAX, '\0');
    target.resize(
        static_cast<size_t>(std::max<ssize_t>(::readlink(path.c_str(), target.data(), PATH_MAX), 0)));
    return target;
}

}  // namespace

std::optional<ProcessFacts> examine_process(pid_t pid) {
    constexpr size_t start_time = 19;  // counted from the state, which follows the name
    const std::string entry = concat("/proc/", pid);
    const std::string line = text_in_proc(entry + "/stat");
    const size_t name_end = line.rfind(')');
    if (name_end == std::string::npos) return std::nullopt;
    const std::vector<std::string_view> fields = split(std::string_view(line).substr(name_end + 1), ' ');
    if (fields.size() <= start_time || fields[0] == "Z") return std::nullopt;

    ProcessFacts facts{.pid = pid,
                       .birth = concat(trim(text_in_proc("/proc/sys/kernel/random/boot_id")), " ",
                                       link_in_proc("/proc/self/ns/pid"), " ", fields[start_time]),
                       .folder = link_in_proc(entry + "/cwd"),
                       .program = link_in_proc(entry + "/exe")};
    std::from_chars(fields[1].begin(), fields[1].end(), facts.parent);
    const std::string words = text_in_proc(entry + "/cmdline");
    for (const std::string_view word : split(words, '\0')) facts.words.emplace_back(word);
    return facts;
}

}  // namespace cordon::platform
