#include <cerrno>
#include <csignal>

#include "orchestrator/diagnostics/doctor/show.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;
using namespace cordon::doctor;

namespace {

Attempt refused(int error) {
    return {false, error, 0, "refused"};
}

Facts healthy() {
    Facts facts{.program = "/opt/bin/cordon", .backends = {{"bwrap", Attempt()}, {"landlock", Attempt()}}};
    LinuxFacts& kernel = facts.kernel.emplace();
    kernel.surroundings = {.release = "6.8.0", .max_user_namespaces = 1000};
    kernel.helper = {.path = "/opt/bin/sandbox-helper", .digest = "aa", .recorded_digest = "aa"};
    kernel.bwrap.namespaces = kernel.bwrap.fresh_proc = Attempt();
    kernel.use_user_namespace = kernel.mount_calls = Attempt();
    kernel.landlock_abi = 4;
    kernel.calls = {{.name = "process_vm_readv"}, {.name = "pidfd_getfd", .has_way_round = true}};
    facts.daemon = {.state = DaemonFacts::State::ready, .controllers = {"memory", "pids", "cpu"}};
    return facts;
}

Facts without_bwrap() {
    Facts facts = healthy();
    facts.kernel->bwrap.namespaces = facts.backends[0].run = refused(0);
    facts.kernel->bwrap.fresh_proc = facts.kernel->mount_calls = std::nullopt;
    return facts;
}

Finding finding(const Facts& facts, const std::string& name) {
    const std::vector<Finding> all = diagnose(facts).findings;
    const auto found = std::ranges::find(all, name, &Finding::name);
    REQUIRE(found != all.end());
    return *found;
}

}  // namespace

TEST_CASE("doctor finds nothing to mend on a healthy machine, whatever its settings suggest") {
    Facts facts = healthy();
    facts.kernel->surroundings.apparmor_restricts_userns = 1;
    facts.kernel->surroundings.has_seccomp_filter = true;
    const Diagnosis diagnosis = diagnose(facts);
    CHECK(diagnosis.working_backends == Lines{"bwrap", "landlock"});
    for (const Finding& each : diagnosis.findings) CHECK(each.fix.empty());
}

TEST_CASE("doctor answers Ubuntu's restriction with a profile for cordon, not with the sysctl") {
    Facts facts = without_bwrap();
    facts.program = "/it's here/cordon";
    facts.kernel->surroundings.apparmor_restricts_userns = 1;
    SECTION("the namespace is made, and then of no use") {
        facts.kernel->use_user_namespace = refused(EPERM);
    }
    SECTION("it is not made") {
        facts.kernel->make_user_namespace = refused(EACCES);
    }
    const Finding namespaces = finding(facts, "user namespaces");
    CHECK(mentions(namespaces.cause, "apparmor_restrict_unprivileged_userns"));
    CHECK(mentions(namespaces.fix, R"('/it'\''s here/cordon' doctor --apparmor-profile)"));
    CHECK_FALSE(mentions(namespaces.fix, "sysctl"));
    CHECK(finding(facts, "bwrap backend").fix == namespaces.fix);
    CHECK(diagnose(facts).working_backends == Lines{"landlock"});
}

TEST_CASE("doctor is content if bwrap has an AppArmor profile and cordon has none") {
    Facts facts = healthy();
    facts.kernel->surroundings.apparmor_restricts_userns = 1;
    facts.kernel->use_user_namespace = refused(EPERM);
    facts.kernel->mount_calls.reset();
    CHECK(finding(facts, "user namespaces").verdict == Verdict::ok);
    CHECK(finding(facts, "mounts").verdict == Verdict::note);
}

TEST_CASE("doctor tells apart the reasons for which a user namespace is refused") {
    Facts facts = without_bwrap();
    Surroundings& here = facts.kernel->surroundings;
    const auto advice = [&](const Attempt& attempt) {
        facts.kernel->make_user_namespace = attempt;
        const Finding found = finding(facts, "user namespaces");
        CHECK(found.verdict == Verdict::failed);
        return found.cause + "; " + found.fix;
    };
    CHECK(mentions(advice(refused(EPERM)), "chroot"));
    CHECK(mentions(advice(refused(EINVAL)), "built without user namespaces"));
    CHECK(mentions(advice({false, 0, SIGSYS, "killed"}), "SystemCallFilter"));
    here.max_user_namespaces = 0;
    CHECK(mentions(advice(refused(ENOSPC)), "sysctl -w user.max_user_namespaces="));
    here.in_user_namespace = true;
    CHECK(mentions(advice(refused(ENOSPC)), "outside that sandbox"));
    here.unprivileged_userns_clone = 0;
    CHECK(mentions(advice(refused(EPERM)), "sysctl -w kernel.unprivileged_userns_clone=1"));
    // That sysctl does not bind root. And a container's filter comes before its host's AppArmor.
    here.is_root = here.in_container = here.has_seccomp_filter = true;
    here.apparmor_restricts_userns = 1;
    CHECK(mentions(advice(refused(EPERM)), "--security-opt seccomp="));
}

TEST_CASE("doctor names what refuses the steps after the user namespace") {
    Facts facts = without_bwrap();
    SECTION("another kind's sysctl") {
        facts.kernel->other_namespaces["net"] = refused(ENOSPC);
        CHECK(mentions(finding(facts, "user namespaces").fix, "user.max_net_namespaces="));
    }
    SECTION("a container's AppArmor profile") {
        facts.kernel->surroundings = {
            .in_container = true, .has_seccomp_filter = true, .apparmor_label = "docker-default (enforce)"};
        facts.kernel->use_user_namespace = refused(EACCES);
        CHECK(mentions(finding(facts, "user namespaces").cause, "docker-default"));
    }
    SECTION("an old kernel") {
        facts.kernel->mount_calls = refused(ENOSYS);
        CHECK(mentions(finding(facts, "mounts").fix, "Linux 5.12"));
    }
}

TEST_CASE("doctor keeps the other security modules in its lsm= list") {
    Facts facts = healthy();
    facts.kernel->landlock = refused(EOPNOTSUPP);
    facts.kernel->surroundings.security_modules = "capability,yama,apparmor";
    CHECK(finding(facts, "landlock").fix == "boot with lsm=landlock,capability,yama,apparmor");
    facts.kernel->landlock = refused(ENOSYS);
    CHECK(mentions(finding(facts, "landlock").fix, "CONFIG_SECURITY_LANDLOCK"));
    facts.kernel->surroundings.has_seccomp_filter = true;
    CHECK(mentions(finding(facts, "landlock").fix, "allow landlock_create_ruleset"));
}

TEST_CASE("doctor blames a backend's failure on a layer that it uses") {
    Facts facts = healthy();
    facts.kernel->landlock_abi = 1;
    facts.kernel->bwrap.fresh_proc = facts.backends[0].run = facts.backends[1].run = refused(0);
    facts.kernel->surroundings = {.in_container = true, .proc_masks = {"/proc/kcore"}};
    CHECK(mentions(finding(facts, "bwrap backend").fix, "systempaths=unconfined"));
    CHECK(mentions(finding(facts, "landlock backend").fix, "Linux 5.19"));
}

TEST_CASE("doctor knows who has taken the listener, and when Yama is in the broker's way") {
    Facts facts = healthy();
    facts.kernel->notification = refused(EBUSY);
    CHECK(mentions(finding(facts, "seccomp notification").cause, "around cordon"));
    facts.kernel->surroundings.release = "6.6.87.2-microsoft-standard-WSL2";
    CHECK(mentions(finding(facts, "seccomp notification").fix, ".wslconfig"));

    facts.kernel->calls[1].attempt = refused(EPERM);
    CHECK(finding(facts, "broker's calls").verdict == Verdict::ok);
    facts.kernel->calls[0].attempt = refused(EPERM);
    facts.kernel->surroundings.ptrace_scope = 2;
    CHECK(mentions(finding(facts, "broker's calls").fix, "ptrace_scope=1"));
    facts.kernel->surroundings.ptrace_scope = 3;
    CHECK(mentions(finding(facts, "broker's calls").fix, "reboot"));
}

TEST_CASE("doctor counts a cgroup only if what will run commands holds it") {
    Facts facts = healthy();
    facts.daemon.controllers = {"memory", "pids"};
    CHECK(mentions(finding(facts, "cgroups").fix, "Delegate=memory pids cpu"));
    facts.daemon.state = DaemonFacts::State::stranger;
    CHECK(mentions(finding(facts, "cgroups").fix, "unified_cgroup_hierarchy"));
    facts.kernel->offered_controllers = {"memory"};
    CHECK(finding(facts, "cgroups").fix.starts_with("run `cordon service install`"));
    facts.kernel->delegated_controllers = {"memory", "pids", "cpu"};
    CHECK(finding(facts, "cgroups").verdict == Verdict::ok);
}

TEST_CASE("doctor believes a backend's run over its layers, and prints a complaint as text") {
    Facts facts = healthy();
    facts.backends = {{"bwrap", Attempt{false, 0, 0, "\x1b[2J\nok\xff"}}};
    const Diagnosis diagnosis = diagnose(facts);
    CHECK(diagnosis.working_backends.empty());
    CHECK(mentions(to_lines(diagnosis), R"(\x1b[2J\x0aok\xff)"));
    CHECK(to_json(diagnosis, facts).find("ok")->text == "false");
}
