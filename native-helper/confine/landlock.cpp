#include "native-helper/confine/landlock.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "proto/rules/paths.hpp"

namespace cordon::helper::landlock {
namespace {

constexpr int rule_path_beneath = 1;
constexpr uint64_t scope_signals = 2;
constexpr uint64_t file_rights = execute | write_file | read_file | truncate | device_ioctl;

// An older kernel accepts the longer struct as long as what it does not know is zero.
struct RulesetAttributes {
    uint64_t handled_files;
    uint64_t handled_network;
    uint64_t scoped;
};

struct [[gnu::packed]] PathBeneath {
    uint64_t allowed;
    int32_t fd;
};

}  // namespace

uint64_t handled_rights(int abi) {
    uint64_t rights = refer - 1;
    if (abi >= 2) rights |= refer;
    if (abi >= first_abi_with_truncate) rights |= truncate;
    if (abi >= 5) rights |= device_ioctl;
    return rights;
}

uint64_t rights_for(Access access, bool is_folder, int abi) {
    uint64_t rights = read_file | read_folder;
    if (names_writing(access)) rights |= ~uint64_t{execute | make_character_device | make_block_device};
    if (names_executing(access)) rights |= execute;
    if (!is_folder) rights &= file_rights;
    return rights & handled_rights(abi);
}

Result<Ruleset> Ruleset::create(int abi, bool keeps_signals_in, uint64_t unhandled) {
    const RulesetAttributes attributes{handled_rights(abi) & ~unhandled, 0,
                                       keeps_signals_in && abi >= first_abi_with_scopes ? scope_signals : 0};
    Ruleset created;
    created.abi_ = abi;
    created.handled_ = attributes.handled_files;
    created.ruleset_.reset(
        static_cast<int>(::syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0)));
    if (!created.ruleset_) return os_error("cannot make a Landlock ruleset");
    return created;
}

Status Ruleset::add(int fd, uint64_t rights) {
    const PathBeneath rule{rights & handled_, fd};
    if (rule.allowed == 0) return {};
    if (::syscall(SYS_landlock_add_rule, ruleset_.get(), rule_path_beneath, &rule, 0) == 0) return {};
    // Pipes, sockets and memory files have no path, and Landlock never checks them.
    if (errno == EBADFD) return {};
    return os_error("cannot add a Landlock rule: landlock_add_rule");
}

Status Ruleset::allow(const PathRule& rule) {
    const uint64_t wanted = rights_for(rule.access, true, abi_) & handled_;
    if ((wanted & ~(is_within(rule.path, last_folder_) ? last_rights_ : 0)) == 0) return {};
    const Result<Fd> handle = open_exact(AT_FDCWD, rule.path);
    if (!handle) {
        const bool out_of_reach =
            contains(std::array{ENOENT, ENOTDIR, ELOOP, EACCES}, handle.failure().number);
        return out_of_reach ? Status() : handle.failure();
    }
    struct stat status{};
    if (::fstat(handle->get(), &status) != 0) return os_error("cannot inspect ", quote(rule.path));
    if (S_ISLNK(status.st_mode)) return {};
    if (S_ISDIR(status.st_mode)) {
        last_folder_ = rule.path;
        last_rights_ = wanted;
    }
    return add(handle->get(), rights_for(rule.access, S_ISDIR(status.st_mode), abi_));
}

Status Ruleset::allow_listing_everywhere() {
    return add(TRY(open_exact(AT_FDCWD, "/")).get(), read_folder);
}

Status Ruleset::allow_reopening(int fd) {
    struct stat status{};
    const int flags = ::fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & O_PATH) != 0 || ::fstat(fd, &status) != 0 || S_ISDIR(status.st_mode)) return {};
    uint64_t rights = 0;
    if ((flags & O_ACCMODE) != O_WRONLY) rights |= read_file;
    if ((flags & O_ACCMODE) != O_RDONLY) rights |= write_file | truncate | device_ioctl;
    return add(fd, rights);
}

Status Ruleset::enforce() {
    if (::syscall(SYS_landlock_restrict_self, ruleset_.get(), 0) != 0) {
        return os_error("cannot enforce Landlock: landlock_restrict_self");
    }
    return {};
}

}  // namespace cordon::helper::landlock
