#include "orchestrator/backends/bwrap/plan.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;

namespace {

Policy policy_with(std::vector<PathRule> allow, std::vector<PathRule> deny) {
    Policy policy;
    policy.workspace = "/h/w";
    policy.home = "/h";
    policy.rules = PathRules(std::move(allow), std::move(deny));
    return policy;
}

// Without /dev, which is the same in each.
Lines steps(const Policy& policy) {
    Lines lines = bwrap::describe(bwrap::make_plan(policy));
    std::erase_if(lines, [](const std::string& line) { return mentions(line, " /dev/"); });
    return lines;
}

}  // namespace

TEST_CASE("only a change of rights costs a mount") {
    Policy policy = policy_with({{"/usr", Access::execute},
                                 {"/usr/bin", Access::read},
                                 {"/h/w", Access::write},
                                 {"/h/w/.git", Access::write}},
                                {{"/h/.ssh", Access::read},
                                 {"/usr/lib", Access::write},
                                 {"/h/w/a/b", Access::read},
                                 {"/h/w/a/b/c", Access::read},
                                 {"/h/w/.git/hooks", Access::write},
                                 {"/h/w/absent", Access::write}});
    policy.missing = {"/h/w/absent"};
    policy.links = {{"/bin", "usr/bin"}, {"/usr/link", "bin"}};
    policy.fixed_links = {"/h/w/.bashrc", "/h/.bashrc"};
    CHECK(steps(policy) == Lines{"link /bin", "folder /h", "write /h/w", "freeze /h/w/.git/hooks",
                                 "hide /h/w/a/b", "read /usr", "pin /h/w/a", "pin /h/w/.git",
                                 "pin /h/w/.bashrc"});
}

TEST_CASE("grants reopen inside what is hidden") {
    const Policy policy =
        policy_with({{"/", Access::execute}, {"/h/w", Access::write}, {"/h/w/s/pub", Access::read}},
                    {{"/h", Access::read}, {"/h/w/s", Access::read}});
    CHECK(steps(policy) ==
          Lines{"read /", "hide /h", "folder /h", "write /h/w", "hide /h/w/s", "read /h/w/s/pub"});
}

TEST_CASE("bwrap gets every namespace, no capability and no path of the policy's") {
    CHECK(join(bwrap::arguments(bwrap::View::nothing, true, true, 6, 7), " ") ==
          "--unshare-user --unshare-ipc --unshare-uts --unshare-net --unshare-pid --as-pid-1 "
          "--new-session --cap-drop ALL --proc /proc --tmpfs /dev --dir /dev/.cordon/staging --chdir / "
          "--perms 0555 --file 6 /dev/.cordon/sandbox-helper --block-fd 7");
    CHECK_FALSE(contains(bwrap::arguments(bwrap::View::nothing, false, true, 6, 7), "--unshare-net"));
}

TEST_CASE("Landlock is given no right that a denial cancels") {
    const Policy policy = policy_with({{"/a/w", Access::readwriteexecute}, {"/b", Access::write}},
                                      {{"/a", Access::write}, {"/b", Access::read}});
    const std::vector<PathRule> allow = bwrap::supervisor_policy(policy).allow;
    CHECK(contains(allow, PathRule{"/a/w", Access::execute}));
    CHECK(std::ranges::count(allow, "/b", &PathRule::path) == 0);
}
