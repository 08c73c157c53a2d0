#include "orchestrator/backends/cgroup.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <charconv>

#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"
#include "orchestrator/support/shortage.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cgroup {
namespace {

constexpr std::string_view mount_point = "/sys/fs/cgroup";
constexpr uint64_t cpu_period = 100'000;

std::string read_file(const std::string& folder, std::string_view name) {
    return std::string(trim(read_small_file(join_path(folder, name)).value_or("")));
}

Status write_file(const std::string& folder, std::string_view name, std::string_view value) {
    const std::string path = join_path(folder, name);
    const Fd file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!file || ::write(file.get(), value.data(), value.size()) < 0) return os_error("cannot set ", path);
    return {};
}

std::string own_cgroup() {
    const std::string memberships = read_file("/proc/self", "cgroup");
    for (const std::string_view line : split(memberships, '\n')) {
        if (line.starts_with("0::/")) return concat(mount_point, line.substr(3));
    }
    return {};
}

// systemd would switch the controllers off again in a unit that it has not delegated.
bool is_left_to_us(const std::string& path) {
    const std::string_view unit = base_name(path);
    if (unit == "cordond.service" || (!unit.ends_with(".service") && !unit.ends_with(".scope"))) return true;
    if (platform::is_marked_as_delegated(path)) return true;
    // Older user managers leave no mark.
    const std::string settings = read_file(concat("/run/user/", ::geteuid(), "/systemd/transient"), unit);
    return contains(split(settings, '\n'), "Delegate=yes");
}

}  // namespace

Group::Group(const std::string& parent, std::string_view kind) {
    static uint64_t made = 0;
    path_ = join_path(parent, concat(kind, "-", ++made));
    if (::mkdir(path_.c_str(), 0755) != 0) throw Failure(os_error("cannot make the cgroup ", path_));
}

Group::~Group() {
    const Result<std::vector<FolderEntry>> entries = list_folder(path_);
    for (const FolderEntry& entry : entries.or_empty()) {
        if (entry.is_folder) ::rmdir(join_path(path_, entry.name).c_str());
    }
    ::rmdir(path_.c_str());
}

Status Group::set(std::string_view file, std::string_view value) const {
    return write_file(path_, file, value);
}

uint64_t Group::get(std::string_view file, std::string_view key) const {
    std::string text;
    try {
        text = read_file(path_, file);
    } catch (const Shortage&) {
        // A figure is not worth the result of a command that has run.
        return 0;
    }
    const std::string prefix = key.empty() ? "" : concat(key, " ");
    uint64_t number = 0;
    for (const std::string_view line : split(text, '\n')) {
        if (line.starts_with(prefix)) std::from_chars(line.begin() + prefix.size(), line.end(), number);
    }
    return number;
}

Fd Group::entrance() const {
    Fd file(::open(join_path(path_, "cgroup.procs").c_str(), O_WRONLY | O_CLOEXEC));
    if (!file) throw Failure(os_error("cannot open the cgroup ", path_));
    return file;
}

std::unique_ptr<Delegation> Delegation::claim() {
    const std::string root = own_cgroup();
    if (root.empty() || read_file(root, "cgroup.procs") != concat(::getpid()) || !is_left_to_us(root)) {
        return nullptr;
    }
    const std::string offered = read_file(root, "cgroup.controllers");
    std::vector<std::string> controllers;
    for (const std::string_view name : {"memory", "pids", "cpu"}) {
        if (contains(split(offered, ' '), name)) controllers.emplace_back(name);
    }
    // A cgroup that hands controllers down cannot hold processes itself.
    const std::string leaf = join_path(root, "engine");
    if (controllers.empty() || (::mkdir(leaf.c_str(), 0755) != 0 && errno != EEXIST)) return nullptr;
    auto claimed = std::make_unique<Delegation>(root, std::move(controllers));
    const bool works = write_file(leaf, "cgroup.procs", "0") &&
                       write_file(root, "cgroup.subtree_control", claimed->switches('+'));
    return works ? std::move(claimed) : nullptr;
}

Delegation::Delegation(std::string root, std::vector<std::string> controllers)
    : root_(std::move(root)), controllers_(std::move(controllers)) {}

Delegation::~Delegation() {
    std::ignore = write_file(root_, "cgroup.subtree_control", switches('-'));
    std::ignore = write_file(root_, "cgroup.procs", "0");
    ::rmdir(join_path(root_, "engine").c_str());
}

std::string Delegation::switches(char sign) const {
    return concat(sign, join(controllers_, concat(" ", sign)));
}

std::shared_ptr<Group> Delegation::make_sandbox(Limits& limits) const {
    const auto take = [&](std::optional<uint64_t>& limit, std::string_view controller) {
        return contains(controllers_, controller) ? std::exchange(limit, std::nullopt) : std::nullopt;
    };
    const std::optional<uint64_t> memory = take(limits.memory_bytes, "memory");
    const std::optional<uint64_t> processes = take(limits.processes, "pids");
    const std::optional<uint64_t> cpu = take(limits.cpu_percent, "cpu");
    if (!memory && !processes && !cpu) return nullptr;

    auto group = std::make_shared<Group>(root_, "sandbox");
    or_throw(group->set("cgroup.subtree_control", switches('+')));
    if (memory) or_throw(group->set("memory.max", concat(*memory)));
    // Absent where the kernel has no swap to account for.
    if (memory && exists(join_path(group->path(), "memory.swap.max"))) {
        or_throw(group->set("memory.swap.max", "0"));
    }
    if (processes) or_throw(group->set("pids.max", concat(*processes)));
    if (cpu) or_throw(group->set("cpu.max", concat(*cpu * cpu_period / 100, " ", cpu_period)));
    return group;
}

}  // namespace cordon::cgroup
