#include "orchestrator/backends/podman/plan.hpp"
#include "orchestrator/policy/commands/wasm.hpp"
#include "orchestrator/support/failure.hpp"
#include "tests/unit/scratch.hpp"

using namespace cordon;

namespace {

podman::Image image() {
    return {"ab12", {{"PATH", "/app/bin:/srv"}, {"LANG", "C"}}};
}

Policy wasm_policy(bool is_wasmtime, std::set<std::string> folders) {
    Policy policy;
    policy.wasm = {true, "/opt/runtime", is_wasmtime, std::move(folders)};
    policy.limits.process_cpu_seconds = 2;
    policy.limits.process_memory_bytes = 1000;
    return policy;
}

std::string command_for(const Policy& policy) {
    return join(wasm_command(policy, {{"/h/m.wasm", "--dir=/"}, "/h/w", {"bin", "h", "src"}, {"A"}}), " ");
}

}  // namespace

TEST_CASE("podman never pulls, grants nothing and is given no path of the host's") {
    const Lines words = podman::run_arguments(image(), true);
    for (const char* word :
         {"--pull=never", "--rm", "--read-only", "--cap-drop=all", "--network=none", "ab12"}) {
        CHECK(contains(words, word));
    }
    CHECK_FALSE(mentions(join(words, " "), "--mount"));
    CHECK_FALSE(mentions(join(words, " "), "--volume"));
    CHECK(contains(podman::run_arguments(image(), false), "--network=host"));
    CHECK(join(podman::inspect_arguments("--help"), " ").ends_with(" -- --help"));
}

TEST_CASE("an image's description gives its id and variables") {
    CHECK(podman::parse_inspection(R"({"id": "ab", "env": ["PATH=/a=b"]})").value().environment.at("PATH") ==
          "/a=b");
    CHECK(podman::parse_inspection(R"({"id": "ab", "env": null})").value().environment.contains("PATH"));
    CHECK_FALSE(podman::parse_inspection(R"({"id": "--privileged", "env": null})"));
    CHECK_FALSE(podman::parse_inspection(""));
    CHECK(podman::parse_inspection(R"({"id": "ab", "env": null, "annotations": {"org.example": "x"}})"));
    CHECK_FALSE(podman::parse_inspection(R"({"id": "ab", "env": null, "annotations": {"run.oci.a": "x"}})"));
}

TEST_CASE("executing the image does not make a readable folder of the host's executable") {
    Policy policy;
    policy.image.system_folders = {"/usr"};
    const auto executes = [&](const char* folder) {
        return contains(podman::supervisor_policy(policy, image()).allow, PathRule{folder, Access::execute});
    };
    CHECK(executes("/"));
    policy.rules = PathRules({{"/srv/data", Access::read, {Origin::file, "policy.json:1"}}}, {});
    CHECK((executes("/usr") && executes("/app/bin")));
    CHECK_FALSE((executes("/") || executes("/srv")));
    policy.rules = PathRules({{"/app", Access::read, {Origin::file, "policy.json:1"}}}, {});
    CHECK_FALSE(executes("/app/bin"));
}

TEST_CASE("wasmtime gets fuel, a bound on memory and only what is granted") {
    const std::string start = "/opt/runtime run -C cache=n -W fuel=8000000000 -W max-memory-size=1000 ";
    const std::string end = "--env=A -- /h/m.wasm --dir=/";
    CHECK(command_for(wasm_policy(true, {})) == start + end);
    CHECK(command_for(wasm_policy(true, {"/h/w", "/h/w/src"})) ==
          start + "--dir=/h/w::/h/w --dir=/h/w::. " + end);
    Policy policy = wasm_policy(true, {"/h/w/src"});
    policy.network.mode = NetworkMode::unrestricted;
    CHECK(command_for(policy) == start + "-S inherit-network=y -S allow-ip-name-lookup=y " +
                                     "--dir=/h/w/src::/src --dir=/h/w/src::/h/w/src " + end);
}

TEST_CASE("wasmer gets the subfolders before its root, and no network unasked") {
    Policy policy = wasm_policy(false, {"/h/w"});
    CHECK(mentions(command_for(policy),
                   "env --volume=/h/w/src:/src --volume=/h/w:/h/w --volume=/h/w:/ -- /h/m.wasm"));
    CHECK_FALSE(mentions(command_for(policy), "--net"));
    policy.network.mode = NetworkMode::unrestricted;
    CHECK(mentions(command_for(policy), " --net "));
    CHECK_THROWS_AS(command_for(wasm_policy(false, {"/a:/etc"})), Failure);
}

TEST_CASE("wasmtime is preferred, and a runtime in the project is passed over") {
    Scratch scratch;
    scratch.caller.environment["PATH"] = scratch.at("work/bin") + ":" + scratch.at("bin");
    const auto runtime = [&] { return resolve(scratch.load("wasm"), scratch.caller).wasm.runtime; };
    scratch.put("work/bin/wasmtime");
    CHECK(runtime().empty());
    scratch.put("bin/wasmer");
    CHECK(runtime() == scratch.at("bin/wasmer"));
    scratch.put("bin/wasmtime");
    CHECK(runtime() == scratch.at("bin/wasmtime"));
}
