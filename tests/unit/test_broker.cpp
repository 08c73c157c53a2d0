#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>

#include "tests/broker/rig.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;
using testing::Answer;

namespace {

struct Project {
    testing::TemporaryFolder root;
    BrokerPolicy policy = testing::policy_for_project(root.path());
    std::optional<testing::BrokerRig> rig;

    Project() {
        testing::lay_out_project(root.path());
        rig.emplace(policy);
    }

    std::string at(const std::string& name) const { return root.path() + "/work/" + name; }
    bool has(const std::string& name) const {
        return std::filesystem::exists(std::filesystem::symlink_status(at(name)));
    }
    std::string text_of(const std::string& name) const {
        return read_all(Fd(::open(at(name).c_str(), O_RDONLY | O_CLOEXEC)).get(), 4096).value();
    }

    Answer call(long number, const auto&... arguments) { return rig.value().call(number, arguments...); }
    long open(const std::string& name, int flags) {
        return call(SYS_openat, AT_FDCWD, at(name), flags, 0644).value;
    }
    long write(const std::string& name, std::string_view text, int flags = O_WRONLY | O_CREAT | O_TRUNC) {
        const long file = open(name, flags);
        if (file >= 0) CHECK(write_all(Fd(static_cast<int>(file)).get(), text));
        return std::min(file, 0L);
    }
    long mkdir(const std::string& name) { return call(SYS_mkdirat, AT_FDCWD, at(name), 0755).value; }
    long link(const std::string& target, const std::string& name) {
        return call(SYS_symlinkat, target, AT_FDCWD, at(name)).value;
    }
    long rename(const std::string& from, const std::string& to, unsigned flags = 0) {
        return call(SYS_renameat2, AT_FDCWD, at(from), AT_FDCWD, at(to), flags).value;
    }

    control::Denial denial() {
        const std::vector<control::Denial> all = rig.value().denials();
        REQUIRE(all.size() == 1);
        return all.front();
    }
};

}  // namespace

TEST_CASE_METHOD(Project, "the broker makes ordinary changes itself, with the kernel's errors") {
    CHECK(write("new", "one") == 0);
    CHECK(write("new", "", O_WRONLY | O_CREAT | O_EXCL) == -EEXIST);
    CHECK(write("absent/new", "") == -ENOENT);
    CHECK(mkdir("d") == 0);
    CHECK(rename("new", "d/moved") == 0);
    CHECK(call(SYS_unlinkat, AT_FDCWD, at("d"), AT_REMOVEDIR).value == -ENOTEMPTY);
    CHECK(text_of("d/moved") == "one");
    CHECK(rig.value().denials().empty());
}

TEST_CASE_METHOD(Project, "a hook is refused by every way of making it, and a sample is not") {
    REQUIRE(link(".git/hooks", "way") == 0);
    const std::vector<std::function<long(const std::string&)>> ways{
        [&](const std::string& name) { return write(name, "x"); },
        [&](const std::string& name) { return write(name, "x", O_WRONLY | O_CREAT | O_EXCL); },
        [&](const std::string& name) { return link("../../a/b", name); },
        [&](const std::string& name) {
            return call(SYS_linkat, AT_FDCWD, at("a/b"), AT_FDCWD, at(name), 0).value;
        },
        [&](const std::string& name) { return write("t", "x") + rename("t", name); },
    };
    for (size_t i = 0; i < ways.size(); ++i) {
        INFO(i);
        CHECK(ways[i]("way/pre-commit") == -EACCES);
        const control::Denial denied = denial();
        CHECK(denied.target == at(".git/hooks/pre-commit"));
        CHECK(denied.reason.code == Reason::git_hook);
        CHECK(ways[i](concat("way/", i, ".sample")) == 0);
    }
    CHECK(!has(".git/hooks/pre-commit"));
}

TEST_CASE_METHOD(Project, "what lies outside the writable trees is refused as outside, and reported") {
    CHECK(call(SYS_openat, AT_FDCWD, at("../outside/b"), O_WRONLY, 0).value == -EACCES);
    const control::Denial denied = denial();
    CHECK((denied.reason.code == Reason::writing_unlisted && denied.can_be_allowed));
    // Landlock would let this one through.
    CHECK(call(SYS_fchmodat, AT_FDCWD, at("../outside/b"), 0600).value == -EPERM);
    CHECK(call(SYS_fchmodat, AT_FDCWD, at("a/b"), 0600).value == 0);
}

TEST_CASE_METHOD(Project, "a descriptor changes attributes unjudged only if it is open for writing") {
    const Fd reading(::open(at("kept").c_str(), O_RDONLY | O_CLOEXEC));
    const Fd writing(::open(at("kept").c_str(), O_WRONLY | O_CLOEXEC));
    CHECK(call(SYS_fchmod, reading.get(), 0600).value == -EPERM);
    CHECK(denial().reason == Reason{Reason::denied_by, {"--deny-write"}});
    CHECK(call(SYS_fchmod, writing.get(), 0600).value == 0);
}

TEST_CASE_METHOD(Project, "an exchange happens only if both of its directions may") {
    CHECK(rename("a/b", "kept", RENAME_EXCHANGE) == -EACCES);
    REQUIRE(write("c", "other") == 0);
    CHECK(rename("a/b", "c", RENAME_EXCHANGE) == 0);
    CHECK(text_of("a/b") == "other");
}

TEST_CASE_METHOD(Project, "git's settings arrive as a checked copy") {
    const std::string before = text_of(".git/config");
    REQUIRE(write(".git/config.lock", before + "\tfsmonitor = x\n") == 0);
    CHECK(rename(".git/config.lock", ".git/config") == -EACCES);
    CHECK(denial().reason.code == Reason::git_setting_not_harmless);

    const Fd held(static_cast<int>(open(".git/config.lock", O_WRONLY | O_TRUNC)));
    REQUIRE(write_all(held.get(), before + "\tabbrev = 9\n"));
    CHECK(rename(".git/config.lock", ".git/config") == 0);
    REQUIRE(write_all(held.get(), "\tfsmonitor = x\n"));
    CHECK(text_of(".git/config") == before + "\tabbrev = 9\n");
}

TEST_CASE_METHOD(Project, "a protected name can be made only in a folder that the sandbox made") {
    CHECK(write("a/.envrc", "x") == -EACCES);
    CHECK(denial().reason == Reason{Reason::protected_name, {".envrc", "direnv"}, {}, Unheld::by_policy});
    REQUIRE(mkdir("own") == 0);
    CHECK(write("own/.envrc", "x") == 0);
}

TEST_CASE_METHOD(Project, "a file that is shown with other content is so however it is opened") {
    policy.shown_instead = {{at("kept"), "placeholder"}};
    policy.mode.read_only_files = BrokerMode::ReadOnlyFiles::opened_for_reading;
    rig.emplace(policy);
    for (const int flags : {O_RDONLY, O_RDWR}) {
        CHECK(read_all(Fd(static_cast<int>(open("kept", flags))).get(), 64).value() == "placeholder");
    }
}

TEST_CASE_METHOD(Project, "a bad address is the kernel's to refuse") {
    CHECK(call(SYS_mkdirat, AT_FDCWD, 1, 0755).is_left_to_kernel);
    CHECK(call(SYS_fchmodat, AT_FDCWD, 1, 0755).value == -EFAULT);
}

TEST_CASE("using a failed result stops the program") {
    const auto ends_by_signal = [](Result<int> result) {
        const pid_t child = ::fork();
        if (child == 0) {
            ::close(STDERR_FILENO);
            (void)::signal(SIGABRT, SIG_DFL);
            ::_exit(*result);
        }
        int status = 0;
        ::waitpid(child, &status, 0);
        return WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
    };
    CHECK(!ends_by_signal(0));
    CHECK(ends_by_signal(error("no")));
}
