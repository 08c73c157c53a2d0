#include "tests/broker/rig.hpp"

#include <fcntl.h>

#include <filesystem>
#include <fstream>

#include "native-helper/broker/core/listener.hpp"

namespace cordon {
namespace {

std::optional<seccomp_notif> pending_call;
std::optional<testing::Answer> last_answer;
uint64_t calls_made = 0;

// Its table is never unmapped, so all rigs share one. Birth times tell their folders apart.
const helper::broker::CreatedInside& nothing_created() {
    static const helper::broker::CreatedInside table = helper::broker::CreatedInside::create().value();
    return table;
}

}  // namespace

namespace helper::broker {

bool share_cpu_with_callers(int /*listener*/) {
    return false;
}

bool receive_call(int /*listener*/, seccomp_notif& call) {
    if (pending_call) call = *pending_call;
    return std::exchange(pending_call, std::nullopt).has_value();
}

bool is_call_pending(int /*listener*/, uint64_t id) {
    return id == calls_made && !last_answer;
}

int give_descriptor(int /*listener*/, const seccomp_notif_addfd& order) {
    const int number = ::fcntl(static_cast<int>(order.srcfd), F_DUPFD_CLOEXEC, 0);
    // The only flag that the broker uses makes it the answer too.
    if (number >= 0 && order.flags != 0) last_answer = {number};
    return number;
}

void send_answer(int listener, const seccomp_notif_resp& answer) {
    ASSERT(is_call_pending(listener, answer.id));
    last_answer = {answer.error != 0 ? answer.error : answer.val, answer.flags != 0};
}

}  // namespace helper::broker

namespace testing {

TemporaryFolder::TemporaryFolder()
    : path_(std::filesystem::canonical(std::filesystem::temp_directory_path()) / "cordon-XXXXXX") {
    const bool is_made = ::mkdtemp(path_.data()) != nullptr;
    ASSERT(is_made);
}

TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

void lay_out_project(const std::string& root) {
    for (const char* folder :
         {"work/.git/hooks", "work/.git/objects", "work/.git/refs", "work/a", "outside"}) {
        std::filesystem::create_directories(std::filesystem::path(root) / folder);
    }
    for (const char* file : {"work/kept", "work/a/b", "outside/b"}) {
        std::ofstream(std::filesystem::path(root) / file) << "text\n";
    }
    std::ofstream(root + "/work/.git/config") << "[core]\n\tpager = less\n";
}

BrokerPolicy policy_for_project(const std::string& root) {
    const std::string work = root + "/work";
    return {.mode = {.role = BrokerMode::Role::guards},
            .rules = {{{root, Access::read}, {work, Access::readwrite}},
                      {{work + "/kept", Access::write, {Origin::flag, "deny-write"}}}},
            .brokered = {work},
            .tops = {work},
            .protected_names = {{".envrc", "direnv"}},
            .lock_ranges = {{0, 1}}};
}

BrokerRig::BrokerRig(BrokerPolicy policy)
    : policy_(std::move(policy)),
      folder_before_(::open(".", O_PATH | O_CLOEXEC)),
      channel_(control::make_channel().value()),
      created_(nothing_created()) {
    const bool is_ready = ::chdir("/proc") == 0 && ::fcntl(channel_.near.get(), F_SETFL, O_NONBLOCK) == 0;
    ASSERT(is_ready);
    constexpr int landlock_abi = 3;
    broker_.emplace(policy_, created_, channel_.far.get(),
                    helper::broker::Lock::over(memory_file("lock", "").value(), policy_.lock_ranges).value(),
                    landlock_abi, ::getppid());
    broker_->attach(Fd(), {{.otherwise = SECCOMP_RET_USER_NOTIF}});
}

BrokerRig::~BrokerRig() {
    const bool is_back = ::fchdir(folder_before_.get()) == 0;
    ASSERT(is_back);
}

Answer BrokerRig::serve(long number, const std::array<uint64_t, 6>& arguments) {
    seccomp_notif& call = pending_call.emplace();
    call.id = ++calls_made;
    call.pid = static_cast<uint32_t>(::getpid());
    call.data.nr = static_cast<int>(number);
    std::ranges::copy(arguments, std::begin(call.data.args));
    last_answer.reset();

    std::vector<pollfd> watched;
    broker_->watch(watched);
    ::poll(watched.data(), watched.size(), 0);
    watched.front().revents = POLLIN;
    broker_->serve(watched);
    ASSERT(last_answer.has_value());
    return last_answer.value_or(Answer());
}

std::vector<control::Denial> BrokerRig::denials() {
    broker_->flush(true);
    std::vector<control::Denial> all;
    while (const std::optional<control::Message> message = control::receive(channel_.near.get()).or_empty()) {
        if (message->type == control::Type::denied)
            all.push_back(control::decode_denial(message->text).value());
    }
    return all;
}

}  // namespace testing
}  // namespace cordon
