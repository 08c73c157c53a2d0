#include "orchestrator/workspace/undo/store.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <charconv>

#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/state/folder.hpp"
#include "orchestrator/workspace/trees.hpp"

namespace cordon::undo {
namespace {

constexpr int to_list = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

// 0 if it is none.
uint64_t number_in(std::string_view text) {
    uint64_t number = 0;
    return std::from_chars(text.begin(), text.end(), number).ptr == text.end() ? number : 0;
}

}  // namespace

int64_t milliseconds_since_1970() {
    return std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}

Result<Locked> Locked::take(int folder, const char* name, std::chrono::milliseconds patience) {
    Locked locked;
    locked.file_.reset(::openat(folder, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
    if (!locked.file_) return os_error("cannot use the undo store");
    const Status taken =
        lock_until(locked.get(), "the undo store", std::chrono::steady_clock::now() + patience);
    if (!taken) return Error{taken.failure().message, taken.failure().number != 0 ? EIO : ETIMEDOUT};
    return locked;
}

// Closing is not enough if another thread has forked meanwhile.
Locked::~Locked() {
    if (file_) ::flock(file_.get(), LOCK_UN);
}

Result<Store> Store::open(const Workspace& workspace, IfAbsent if_absent) {
    Store store;
    store.workspace_ = workspace;
    store.path_ = concat(workspace.store(), "/", undo_folder);
    store.folder_.reset(::open(store.path_.c_str(), to_list));
    // The last held change may take the folders above along, in between.
    for (int attempt = 0; !store.folder_ && if_absent == IfAbsent::create && attempt < 3; ++attempt) {
        if (const Result<Fd> made = make_folders(store.path_); !made && made.failure().number != ENOENT)
            return made.failure();
        store.folder_.reset(::open(store.path_.c_str(), to_list));
    }
    if (!store.folder_) return os_error("cannot open ", quote(store.path_));
    const std::string marker = join_path(workspace.store(), work_tree_marker);
    if (if_absent == IfAbsent::create && workspace.is_work_tree) {
        if (!Fd(::open(marker.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)))
            return os_error("cannot make ", quote(marker));
    }
    return store;
}

std::vector<uint64_t> Store::ids() const {
    std::vector<uint64_t> all;
    for (const std::string& name : names_in({folder(), "."}).or_empty()) {
        if (const uint64_t id = number_in(name); id != 0) all.push_back(id);
    }
    std::ranges::sort(all);
    return all;
}

Result<Fd> Store::folder_of(uint64_t id) const {
    Fd opened(::openat(folder(), concat(id).c_str(), to_list));
    if (!opened) return os_error("cannot open step ", id, " in ", quote(path_));
    return opened;
}

bool Store::has(uint64_t id, const char* name) const {
    return ::faccessat(folder(), concat(id, "/", name).c_str(), F_OK, 0) == 0;
}

Result<Step> Store::read(uint64_t id, const char* name, Depth depth) const {
    const std::string inner = concat(id, "/", name);
    const std::string whole = printable(join_path(path_, inner));
    const Fd file(::openat(folder(), inner.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!file) return os_error("cannot open ", whole);
    return read_step(file.get(), whole, workspace_.path, depth);
}

// Without these two, what is left of it is no step.
Status Store::remove(uint64_t id) const {
    for (const char* name : {journal_name, step_name}) ::unlinkat(folder(), concat(id, "/", name).c_str(), 0);
    return remove_tree(concat(path_, "/", id));
}

Status Store::adopt(const Store& other, Step& step) const {
    const Fd own = TRY(other.folder_of(step.summary.id));
    const std::string old_name = concat(step.summary.id);
    TRY(update_ledger([&](Ledger& ledger) -> Status {
        step.summary.id = ledger.next_id++;
        step.summary.workspace = workspace_.path;
        ledger.bytes += step.summary.bytes;
        TRY(write_step(own.get(), step_name, step));
        return move_file({other.folder(), old_name}, {folder(), concat(step.summary.id)});
    }));
    return other.recount();
}

Result<Locked> Store::lock_history(std::chrono::milliseconds patience) const {
    return Locked::take(folder(), "lock", patience);
}

bool Store::is_undo_pending() const {
    return ::faccessat(folder(), pending_name, F_OK, 0) == 0;
}

Status Store::update_ledger(const std::function<Status(Ledger&)>& change) const {
    constexpr size_t length = 64;
    const Locked file = TRY(Locked::take(folder(), "ledger", std::chrono::seconds(10)));
    const std::string old = read_all(file.get(), length).or_empty();
    const std::vector<std::string_view> words = split(trim(old), ' ');
    Ledger ledger;
    if (words.size() == 3 && number_in(words[0]) == format_version && number_in(words[1]) != 0) {
        ledger = {number_in(words[1]), number_in(words[2])};
    } else {
        const std::vector<uint64_t> all = ids();
        ledger = {all.empty() ? 1 : all.back() + 1, count_bytes()};
    }
    TRY(change(ledger));
    std::string text = concat(format_version, " ", ledger.next_id, " ", ledger.bytes);
    text.resize(length - 1, ' ');
    text += '\n';
    if (text != old && std::cmp_not_equal(::pwrite(file.get(), text.data(), length, 0), length))
        return os_error("cannot write to the undo store");
    return {};
}

uint64_t Store::count_bytes() const {
    uint64_t bytes = 0;
    for (const uint64_t id : ids()) {
        const Result<Step> step = read(id, step_name, Depth::summary);
        bytes += step
                     ? step->summary.bytes
                     : number_in(trim(read_small_file(concat(path_, "/", id, "/", claim_name)).value_or("")));
    }
    return bytes;
}

Status Store::recount() const {
    return update_ledger([&](Ledger& ledger) {
        ledger.bytes = count_bytes();
        return Status();
    });
}

void each_store(const std::string& state, const std::function<void(const Store&)>& visit) {
    for (const FolderEntry& entry : list_folder(state + "/workspaces").or_empty()) {
        if (const Result<Store> store = Store::open({"/", state, entry.name}, Store::IfAbsent::fail))
            visit(*store);
    }
}

}  // namespace cordon::undo
