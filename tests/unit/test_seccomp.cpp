// The filter is run as data, so that both architectures are tested from either.
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/netlink.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <csignal>
#include <random>

#include "native-helper/confine/landlock.hpp"
#include "native-helper/confine/seccomp/rules.hpp"
#include "proto/syscalls/groups.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;
using namespace cordon::helper::seccomp;

namespace {

constexpr Action allowed = SECCOMP_RET_ALLOW;
constexpr Action killed = SECCOMP_RET_KILL_PROCESS;
constexpr Action refused = SECCOMP_RET_ERRNO | EPERM;
constexpr Action absent = SECCOMP_RET_ERRNO | ENOSYS;
constexpr uint64_t high_bits = uint64_t{1} << 32U;
constexpr std::array architectures{Architecture::x86_64, Architecture::aarch64};

uint32_t audit_value(Architecture architecture) {
    return architecture == Architecture::x86_64 ? AUDIT_ARCH_X86_64 : AUDIT_ARCH_AARCH64;
}

struct Filter {
    Architecture architecture;
    Program program;
    size_t steps = 0;

    Action run(const seccomp_data& data) {
        uint32_t held = 0;
        steps = 0;
        for (size_t at = 0;; ++at, ++steps) {
            const sock_filter& op = program.at(at);
            switch (op.code) {
            case BPF_LD | BPF_ABS:
                std::memcpy(&held, reinterpret_cast<const char*>(&data) + op.k, sizeof held);
                break;
            case BPF_ALU | BPF_AND: held &= op.k; break;
            case BPF_JMP: at += op.k; break;
            case BPF_JMP | BPF_JEQ: at += held == op.k ? op.jt : op.jf; break;
            case BPF_JMP | BPF_JGE: at += held >= op.k ? op.jt : op.jf; break;
            case BPF_JMP | BPF_JSET: at += (held & op.k) != 0 ? op.jt : op.jf; break;
            case BPF_RET: return op.k;
            default: throw std::logic_error("unknown instruction");
            }
        }
    }

    Action number(int nr) { return run({nr, audit_value(architecture), 0, {}}); }

    Action operator()(std::string_view name, uint64_t first = 0, uint64_t second = 0, uint64_t third = 0) {
        return run(
            {find_syscall(name)->number(architecture), audit_value(architecture), 0, {first, second, third}});
    }
};

Filter filter_for(Architecture architecture, const Surroundings& surroundings = {},
                  const Lines& names = {"@development"}) {
    return {architecture, build_filter({names, true, OnViolation::kill}, surroundings, architecture).value()};
}

}  // namespace

TEST_CASE("the tables agree with libseccomp wherever it knows a call") {
    for (const Architecture architecture : architectures) {
        size_t compared = 0;
        for (const Syscall& call : all_syscalls()) {
            const int theirs =
                seccomp_syscall_resolve_name_arch(audit_value(architecture), std::string(call.name).c_str());
            if (theirs < 0) continue;
            ++compared;
            if (call.number(architecture) != theirs) FAIL(call.name);
        }
        CHECK(compared > 290);
    }
}

TEST_CASE("every member of each group is a syscall") {
    std::vector<const Syscall*> calls;
    CHECK(add_syscalls_named("@development", calls).failure().message.empty());
    CHECK(contains(calls, find_syscall("execve")));
    CHECK(contains(calls, find_syscall("mq_getsetattr")));
    CHECK_FALSE(check_syscall_name("@everything"));
}

TEST_CASE("the search finds every number's verdict in few steps, across long jumps") {
    std::vector<Verdict> verdicts;
    verdicts.reserve(700);
    for (uint32_t number = 0; number < 700; ++number) verdicts.push_back({{}, SECCOMP_RET_ERRNO | number});
    Filter filter{Architecture::aarch64, compile(verdicts, Architecture::aarch64)};
    for (uint32_t number = 0; number < 800; ++number) {
        REQUIRE(filter.number(static_cast<int>(number)) == (SECCOMP_RET_ERRNO | std::min(number, 699U)));
        REQUIRE(filter.steps <= 18);
    }
}

TEST_CASE("listed calls pass, unlisted ones kill, and unknown ones seem absent") {
    for (const Architecture architecture : architectures) {
        Filter filter = filter_for(architecture, {}, {"execve", "read", "open", "mount", "clone3"});
        CHECK(filter("read") == allowed);
        CHECK(filter("exit_group") == allowed);
        CHECK(filter("write") == killed);
        CHECK(filter("mount") == refused);
        CHECK(filter("clone3") == absent);
        CHECK(filter("io_uring_setup") == absent);
        CHECK(filter.number(400) == absent);
        CHECK(filter.number(9999) == absent);
        CHECK(filter.run({0, AUDIT_ARCH_I386, 0, {}}) == killed);
    }
    CHECK(filter_for(Architecture::x86_64).number(0x40000000) == killed);
}

TEST_CASE("dangerous arguments are refused, whatever their high bits") {
    for (const Architecture architecture : architectures) {
        Filter filter = filter_for(architecture);
        CHECK(filter("clone", CLONE_VM | SIGCHLD) == allowed);
        CHECK(filter("unshare", CLONE_FILES) == allowed);
        for (const int flag : {CLONE_NEWUSER, CLONE_NEWNS, CLONE_NEWNET, CLONE_NEWPID}) {
            CHECK(filter("clone", flag | SIGCHLD) == refused);
            CHECK(filter("unshare", flag) == refused);
        }
        CHECK(filter("ioctl", 0, TIOCGWINSZ) == allowed);
        CHECK(filter("ioctl", 0, TIOCSTI | high_bits) == refused);
        CHECK(filter("ioctl", 0, TIOCLINUX) == refused);
        CHECK(filter("seccomp", SECCOMP_SET_MODE_FILTER, 0) == allowed);
        CHECK(filter("seccomp", SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER) == refused);
        CHECK(filter("prlimit64", 0, 0, 8) == allowed);
        CHECK(filter("prlimit64", 5, 0, 0) == allowed);
        CHECK(filter("prlimit64", 5, 0, high_bits) == refused);
    }
}

TEST_CASE("socket families are allowed by list") {
    for (const Architecture architecture : architectures) {
        Filter none = filter_for(architecture, {Sockets::none});
        Filter internet = filter_for(architecture, {Sockets::internet});
        Filter all = filter_for(architecture, {Sockets::internet_and_unix});
        CHECK(none("socket", AF_INET) == refused);
        CHECK(internet("socket", AF_INET6) == allowed);
        CHECK(internet("socket", AF_UNIX | high_bits) == refused);
        CHECK(all("socket", AF_UNIX) == allowed);
        CHECK(all("socket", AF_VSOCK) == refused);
        CHECK(all("socket", AF_NETLINK, SOCK_RAW, NETLINK_ROUTE) == allowed);
        CHECK(all("socket", AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER) == refused);
        CHECK(none("socketpair", AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC) == allowed);
        CHECK(none("socketpair", AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC) == refused);
        CHECK(all("socketpair", AF_UNIX, SOCK_DGRAM) == allowed);
    }
}

namespace {

struct Dice {
    std::minstd_rand source;

    uint32_t below(size_t limit) { return static_cast<uint32_t>(source() % limit); }

    // Now and then too long to jump over.
    Case any_case(uint32_t actions) {
        Case made{std::vector<Test>(below(20) == 0 ? below(200) : below(3)), below(actions)};
        const bool rarely_fails = made.all_of.size() > 2;
        for (Test& test : made.all_of) {
            test = {static_cast<uint8_t>(below(6)), below(rarely_fails ? 500 : 4),
                    below(2) == 0 ? 1U : UINT32_MAX, !rarely_fails && below(2) == 0, below(2) == 0};
        }
        return made;
    }
};

Action answer_of(const Verdict& verdict, const seccomp_data& data) {
    const auto holds = [&](const Test& test) {
        const uint64_t half = data.args[test.argument] / (test.high_half ? high_bits : 1);
        return ((half & test.mask) == test.value) == test.equal;
    };
    const auto first = std::ranges::find_if(
        verdict.cases, [&](const Case& each) { return std::ranges::all_of(each.all_of, holds); });
    return first != verdict.cases.end() ? first->action : verdict.otherwise;
}

}  // namespace

TEST_CASE("a program of any length answers as its verdicts say") {
    Dice dice{std::minstd_rand(GENERATE(range(1U, 60U)))};
    const uint32_t actions = 1 + dice.below(40);
    std::vector<Verdict> verdicts(1 + dice.below(500));
    for (Verdict& verdict : verdicts) {
        verdict.otherwise = dice.below(actions);
        verdict.cases.resize(dice.below(6) == 0 ? dice.below(4) : 0);
        for (Case& each : verdict.cases) each = dice.any_case(actions);
    }
    Filter filter{Architecture::x86_64, compile(verdicts, Architecture::x86_64)};
    size_t wrong = 0;
    for (size_t trial = 0; trial < 8 * (verdicts.size() + 1); ++trial) {
        seccomp_data data{static_cast<int>(trial / 8), AUDIT_ARCH_X86_64, 0, {}};
        for (auto& argument : data.args) argument = (dice.below(4) * high_bits) + dice.below(4);
        if (filter.run(data) != answer_of(verdicts[std::min(trial / 8, verdicts.size() - 1)], data)) ++wrong;
    }
    CHECK(wrong == 0);
}

TEST_CASE("the filter makes up for what Landlock lacks") {
    for (const Architecture architecture : architectures) {
        Filter filter = filter_for(architecture, {Sockets::none, true, true});
        CHECK(filter("truncate") == refused);
        CHECK(filter("openat", 0, 0, O_RDONLY | O_TRUNC) == refused);
        CHECK(filter("openat", 0, 0, O_ACCMODE | O_TRUNC) == refused);
        CHECK(filter("openat", 0, 0, O_WRONLY | O_TRUNC) == allowed);
        CHECK(filter("openat2") == absent);
        CHECK(filter("ptrace") == refused);
        CHECK(filter_for(architecture)("truncate") == allowed);
    }
}

TEST_CASE("Landlock rights follow the ABI and the kind of file") {
    namespace landlock = helper::landlock;
    CHECK(landlock::handled_rights(1) == 0x1fff);
    CHECK(landlock::handled_rights(2) == 0x3fff);
    CHECK(landlock::handled_rights(4) == 0x7fff);
    CHECK(landlock::handled_rights(11) == 0xffff);
    CHECK(landlock::rights_for(Access::read, true, 5) == 0xc);
    CHECK(landlock::rights_for(Access::execute, false, 5) == 0x5);
    CHECK(landlock::rights_for(Access::write, false, 3) == 0x4006);
    CHECK(landlock::rights_for(Access::readwriteexecute, true, 2) == 0x37bf);
}

TEST_CASE("a broker gets only what the policy allows, and can tell that from what is refused") {
    Surroundings surroundings;
    surroundings.broker_guards = true;
    surroundings.diversions = {{"mkdirat", {}}, {"unlinkat", {}}, {"socket", {is(0, AF_UNIX)}}};
    surroundings.handover_key = high_bits + 7;
    const std::vector<Verdict> verdicts =
        decide_calls({{"execve", "mkdirat", "socket", "openat2"}, true, OnViolation::error}, surroundings,
                     native_architecture)
            .value();
    Filter filter{native_architecture, compile(verdicts, native_architecture)};
    const auto call = [](std::string_view name, uint64_t first = 0, uint64_t last = 0) {
        return seccomp_data{find_syscall(name)->number(native_architecture),
                            audit_value(native_architecture),
                            0,
                            {first, 0, 0, 0, 0, last}};
    };
    const auto reaches_broker_as = [&](const seccomp_data& data) {
        REQUIRE((filter.run(data) & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_USER_NOTIF);
        return refusal_of(verdicts, data);
    };
    CHECK(reaches_broker_as(call("mkdirat")) == Refusal::none);
    CHECK(reaches_broker_as(call("socket", AF_UNIX)) == Refusal::none);
    CHECK(reaches_broker_as(call("unlinkat")) == Refusal::unlisted);
    CHECK(reaches_broker_as(call("socket", AF_VSOCK)) == Refusal::always);
    CHECK(reaches_broker_as(call("sendmsg", 0, 7)) == Refusal::unlisted);
    CHECK(filter.run(call("sendmsg", 0, high_bits + 7)) == allowed);
    CHECK(filter("socket", AF_INET) == allowed);
    CHECK(filter("openat2") == absent);
}
