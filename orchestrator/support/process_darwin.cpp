#include <libproc.h>
#include <sys/sysctl.h>

#include <array>
#include <cstring>

#include "orchestrator/support/process.hpp"
#include "proto/base/text.hpp"

namespace cordon::platform {
namespace {

// The system gives their number, the program's path, the words and the variables.
std::vector<std::string> words_of_process(pid_t pid) {
    std::array name{CTL_KERN, KERN_PROCARGS2, static_cast<int>(pid)};
    std::string all(size_t{1} << 20U, '\0');
    size_t size = all.size();
    int count = 0;
    if (::sysctl(name.data(), name.size(), all.data(), &size, nullptr, 0) != 0 || size < sizeof count)
        return {};
    std::memcpy(&count, all.data(), sizeof count);
    const std::vector<std::string_view> parts =
        split(std::string_view(all).substr(sizeof count, size - sizeof count), '\0');
    std::vector<std::string> words;
    for (size_t i = 1; i < parts.size() && i <= static_cast<size_t>(count); ++i) words.emplace_back(parts[i]);
    return words;
}

}  // namespace

std::optional<ProcessFacts> examine_process(pid_t pid) {
    proc_bsdinfo info{};
    if (::proc_pidinfo(pid, PROC_PIDTBSDINFO, 0, &info, sizeof info) <= 0) return std::nullopt;
    proc_vnodepathinfo folders{};
    ::proc_pidinfo(pid, PROC_PIDVNODEPATHINFO, 0, &folders, sizeof folders);
    std::array<char, PROC_PIDPATHINFO_MAXSIZE> program{};
    ::proc_pidpath(pid, program.data(), program.size());
    return ProcessFacts{pid,
                        static_cast<pid_t>(info.pbi_ppid),
                        concat(info.pbi_start_tvsec, ".", info.pbi_start_tvusec),
                        words_of_process(pid),
                        folders.pvi_cdir.vip_path,
                        program.data()};
}

}  // namespace cordon::platform
