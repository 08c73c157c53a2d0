#include "native-helper/broker/core/calling_thread.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <cstdlib>

#include "native-helper/broker/core/listener.hpp"

namespace cordon::helper::broker {
namespace {

constexpr size_t smallest_page = 4096;

iovec remote(uint64_t address, size_t count) {
    return {reinterpret_cast<void*>(address), count};  // NOLINT(performance-no-int-to-ptr)
}

// Kept open, as one is read for every new file. A dead thread's cannot be read, so its number can be reused.
thread_local std::array<std::pair<pid_t, Fd>, 8> status_files;
std::array<std::pair<pid_t, Fd>, 8> processes;
thread_local std::pair<uint64_t, std::string_view> status_text;  // and the call that it was read for

std::string_view read_status(pid_t thread) {
    thread_local std::vector<char> text(16384);
    auto& [owner, file] = status_files.at(static_cast<size_t>(thread) % status_files.size());
    ssize_t count = owner == thread ? ::pread(file.get(), text.data(), text.size() - 1, 0) : -1;
    if (count <= 0) {
        owner = thread;
        file.reset(::open(concat(thread, "/status").c_str(), O_RDONLY | O_CLOEXEC));
        count = std::max<ssize_t>(::pread(file.get(), text.data(), text.size() - 1, 0), 0);
    }
    text.at(static_cast<size_t>(count)) = '\0';
    return {text.data(), static_cast<size_t>(count)};
}

std::string descriptor_details(pid_t thread, int fd) {
    const Fd file(::open(concat(thread, "/fdinfo/", fd).c_str(), O_RDONLY | O_CLOEXEC));
    return read_all(file.get(), 4096).or_empty();
}

// `text` is NUL-terminated.
uint64_t number_after(std::string_view key, std::string_view text, int base) {
    const std::string label = concat("\n", key, ":\t");
    const size_t at = text.find(label);
    return at == std::string_view::npos ? 0 : std::strtoull(&text[at + label.size()], nullptr, base);
}

}  // namespace

Fd open_quickly(int folder, const std::string& name, int flags, mode_t mode) {
    return Fd(static_cast<int>(::syscall(SYS_openat, folder, name.c_str(), flags | O_CLOEXEC, mode)));
}

Fd open_process(uint64_t pid, int flags) {
    return Fd(static_cast<int>(::syscall(SYS_pidfd_open, pid, flags)));
}

Fd take_descriptor(const Fd& process, int fd) {
    return Fd(static_cast<int>(::syscall(SYS_pidfd_getfd, process.get(), fd, 0)));
}

Reply Reply::with(Fd fd, bool closes_on_exec) {
    return fd ? Reply{Kind::descriptor, 0, std::move(fd), closes_on_exec} : failure(errno);
}

void CallingThread::forget_open_files() {
    status_files = {};
    processes = {};
}

bool CallingThread::is_waiting() const {
    return is_call_pending(listener_, id_);
}

Result<std::string> CallingThread::bytes(uint64_t address, size_t count) const {
    std::string copy(count, '\0');
    const iovec here{copy.data(), count};
    const iovec there = remote(address, count);
    const ssize_t copied = count > 0 ? ::process_vm_readv(thread_, &here, 1, &there, 1, 0) : 0;
    if (std::cmp_not_equal(copied, count)) return Error{{}, copied < 0 ? errno : EFAULT};
    return copy;
}

Result<std::string> CallingThread::text(uint64_t address, size_t limit) const {
    constexpr size_t usual_length = 256;
    std::string copy;
    while (copy.size() < limit) {
        // The next page may not be mapped.
        const size_t to_page_end = smallest_page - (address + copy.size()) % smallest_page;
        const size_t start = copy.size();
        copy += TRY(bytes(address + start, start == 0 ? std::min(to_page_end, usual_length) : to_page_end));
        if (const size_t end = copy.find('\0', start); end < limit) return copy.substr(0, end);
    }
    return Error{{}, ENAMETOOLONG};
}

bool CallingThread::write(uint64_t address, std::string_view bytes) const {
    const iovec here{const_cast<char*>(bytes.data()), bytes.size()};
    const iovec there = remote(address, bytes.size());
    return ::process_vm_writev(thread_, &here, 1, &there, 1, 0) == static_cast<ssize_t>(bytes.size());
}

std::string CallingThread::descriptor_path(int fd) const {
    return fd == AT_FDCWD ? concat(thread_, "/cwd") : concat(thread_, "/fd/", fd);
}

Result<Fd> CallingThread::handle(int fd) const {
    const std::string path = descriptor_path(fd);
    Fd opened = open_quickly(AT_FDCWD, path, O_PATH);
    if (!opened) return Error{{}, errno == ENOENT ? EBADF : errno};
    return opened;
}

uint64_t CallingThread::status(std::string_view key, int base) const {
    status_text = {id_, read_status(thread_)};
    return number_after(key, status_text.second, base);
}

uint64_t CallingThread::last_status(std::string_view key, int base) const {
    return status_text.first == id_ ? number_after(key, status_text.second, base) : status(key, base);
}

bool CallingThread::leads_other_threads() const {
    if (status_text.first == id_) {
        return last_status("Threads") != 1 && std::cmp_equal(last_status("Tgid"), thread_);
    }
    // Reading the status only for this would add a sixth to an open for reading. No signal is sent.
    if (::syscall(SYS_tgkill, thread_, thread_, 0) != 0 && errno == ESRCH) return false;
    constexpr nlink_t with_one_thread = 3;
    struct stat threads{};
    return ::stat(concat(thread_, "/task").c_str(), &threads) != 0 || threads.st_nlink != with_one_thread;
}

std::string CallingThread::name() const {
    const Fd file(::open(concat(status("Tgid"), "/comm").c_str(), O_RDONLY | O_CLOEXEC));
    return std::string(trim(read_all(file.get(), 64).or_empty()));
}

bool CallingThread::is_nonblocking(int fd) const {
    return (number_after("flags", descriptor_details(thread_, fd), 8) & O_NONBLOCK) != 0;
}

bool CallingThread::is_only_a_handle(int fd) const {
    struct stat link{};
    // The quick look settles nearly every case.
    if (::lstat(descriptor_path(fd).c_str(), &link) != 0 || (link.st_mode & (S_IRUSR | S_IWUSR)) != 0) {
        return false;
    }
    return (number_after("flags", descriptor_details(thread_, fd), 8) & O_PATH) != 0;
}

bool CallingThread::is_open_for_writing(int fd, uint64_t mount, uint64_t inode) const {
    // All from one reading, or the descriptor could be swapped in between.
    const std::string status = descriptor_details(thread_, fd);
    const uint64_t access = number_after("flags", status, 8) & 3U;
    return (access == O_WRONLY || access == O_RDWR) && number_after("mnt_id", status, 10) == mount &&
           number_after("ino", status, 10) == inode;
}

Fd CallingThread::borrow(int fd) const {
    auto& [owner, process] = processes.at(static_cast<size_t>(thread_) % processes.size());
    Fd copy = owner == thread_ ? take_descriptor(process, fd) : Fd();
    if (copy) return copy;
    constexpr int of_a_thread = O_EXCL;  // PIDFD_THREAD, from Linux 6.9
    owner = 0;
    process = open_process(static_cast<uint64_t>(thread_), of_a_thread);
    if (!process) process = open_process(status("Tgid"), 0);
    if (!is_waiting()) return {};
    // Only a thread's own handle dies with it.
    if (status("Tgid") == static_cast<uint64_t>(thread_)) owner = thread_;
    return take_descriptor(process, fd);
}

int CallingThread::add_descriptor(int fd, bool closes_on_exec, uint32_t flags) const {
    const seccomp_notif_addfd order{id_, flags, static_cast<uint32_t>(fd), 0,
                                    closes_on_exec ? uint32_t{O_CLOEXEC} : 0U};
    return give_descriptor(listener_, order);
}

void CallingThread::replace_unread_descriptor(int number, int fd) const {
    const std::string details = descriptor_details(thread_, number);
    if (!details.starts_with("pos:\t0\n")) return;
    give_descriptor(listener_,
                    {id_, SECCOMP_ADDFD_FLAG_SETFD, static_cast<uint32_t>(fd), static_cast<uint32_t>(number),
                     static_cast<uint32_t>(number_after("flags", details, 8) & O_CLOEXEC)});
}

Reply CallingThread::deliver(Reply reply) const {
    if (reply.kind != Reply::Kind::descriptor) return reply;
    // Saves a round trip, from Linux 5.14.
    constexpr uint32_t and_answer = 1U << 1U;
    if (reply.may_overtake && add_descriptor(reply.descriptor.get(), reply.closes_on_exec, and_answer) >= 0) {
        return {Reply::Kind::given};
    }
    const int number = add_descriptor(reply.descriptor.get(), reply.closes_on_exec);
    Reply delivered = Reply::of(
        number >= 0 && reply.truncates && ::ftruncate(reply.descriptor.get(), 0) != 0 ? -1 : number);
    // Ours is closed before the caller goes on, or a program that it has just written could not be run.
    reply.descriptor.reset();
    return delivered;
}

void CallingThread::answer(Reply reply) const {
    if (reply.kind == Reply::Kind::given) return;
    const Reply last = deliver(std::move(reply));
    const seccomp_notif_resp response{
        id_, std::max(last.value, 0L), static_cast<int32_t>(std::min(last.value, 0L)),
        last.kind == Reply::Kind::proceed ? uint32_t{SECCOMP_USER_NOTIF_FLAG_CONTINUE} : 0U};
    send_answer(listener_, response);
}

}  // namespace cordon::helper::broker
