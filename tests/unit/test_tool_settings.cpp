#include "orchestrator/policy/tool_settings/clean.hpp"
#include "orchestrator/policy/tool_settings/logins.hpp"
#include "orchestrator/policy/tool_settings/urls.hpp"
#include "orchestrator/proxy/inspect/injection.hpp"
#include "tests/unit/catch.hpp"

namespace cordon::tool_settings {
namespace {

using Texts = std::vector<std::string>;

std::string copy_or_complaint(std::string_view name, std::string_view text) {
    const Tool& tool = tool_named(name);
    const Result<Json> settings = parse(tool.syntax, text);
    return settings ? format(tool.syntax, clean(tool, *settings).settings) : settings.failure().message;
}

// However it was saved, and when it is cleaned again.
void check_copy(std::string_view name, const std::string& text, const std::string& expected) {
    const std::string from_windows = "\xef\xbb\xbf" + replace_all(text, "\n", "\r\n");
    for (const std::string& saved : {text, from_windows, std::string(trim(text)), text + "\n \n", expected}) {
        CHECK(copy_or_complaint(name, saved) == expected);
    }
}

// Each as "HOST:PORTS/PATH HEADER", with a Basic login decoded and a * if it covers its host.
Texts logins_of(std::string_view name, const Texts& texts) {
    const Tool& tool = tool_named(name);
    std::vector<Json> files;
    for (const std::string& text : texts) files.push_back(parse(tool.syntax, text).value());
    Texts described;
    for (const Login& login : logins_in(tool, files, {{"TOKEN", "from-variable"}})) {
        std::string where = login.scope.host.text();
        for (const uint16_t port : login.scope.ports) where += concat(":", port);
        const std::string& header = login.authorization;
        described.push_back(concat(where, login.scope.path, login.scope.covers_host ? "* " : " ",
                                   header.starts_with("Basic ") ? *from_base64(header.substr(6)) : header));
    }
    return described;
}

const std::string maven_settings = R"(<?xml version="1.0" encoding="UTF-8"?>
<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
  <!-- <password>hunter2</password> -->
  <localRepository>/data/m2</localRepository>
  <proxies><proxy><host>proxy.test</host></proxy></proxies>
  <servers>
    <server><id>corp</id><username>me</username><password><![CDATA[a&b]]></password></server>
    <server><id>extra</id><username>ci</username><password>${env.TOKEN}</password></server>
    <server><id>locked</id><username>me</username><password>{COQLCE6DU6GtcS5P=}</password></server>
  </servers>
  <mirrors>
    <mirror><id>corp</id><url> https://a.test/maven </url></mirror>
    <mirror><id>locked</id><url>https://c.test/?a&amp;b</url></mirror>
  </mirrors>
  <profiles><profile>
    <properties><gpg.passphrase>hunter2</gpg.passphrase><sonar.login>hunter2</sonar.login></properties>
    <repositories><repository><id>extra</id><url>https://b.test/</url></repository></repositories>
  </profile></profiles>
</settings>
)";

TEST_CASE("a URL loses its login, or is dropped whole") {
    CHECK(without_logins("https://me:p@ss@a.test:8443/x") == "https://a.test:8443/x");
    CHECK(without_logins("https://a.test,https://token@b.test|direct") ==
          "https://a.test,https://b.test|direct");
    for (const char* harmless : {"ssh://git@a.test/x.git", "https://a.test/@scope/", "https://[::1]/",
                                 "me@a.test", "https://a.test/pypi-remote-for-everyone/simple"}) {
        CHECK(without_logins(harmless) == harmless);
    }
    for (const char* unclear :
         {"https://me:hun/ter2@a.test/", "https://me:hun ter2@a.test/", "https://me:hunter2/@a.test/",
          "https://hun/ter2@a.test", "https://me:hun://ter2@a.test", "https://a.test?to=me@b.test",
          "https://a.test/simple?token=hunter2", "https://a.test/ghp_Abcdefghij0123456789/simple"}) {
        CHECK(without_logins(unclear) == std::nullopt);
    }
    const Tool& npm = tool_named("npm");
    CHECK(clean(npm, parse(npm.syntax, "registry=https://a:b/c@d").value()).lost_urls == Texts{"registry"});
}

TEST_CASE("a copy of npm's or Yarn's settings keeps the registries and nothing secret") {
    check_copy("npm", R"(; _authToken=hunter2
registry = https://me:hunter2@a.test/npm/ # hunter2
@secret:registry="https://b.test/"
//b.test/:_authToken=hunter2
//b.test/:username=me
_auth=hunter2
key[]=hunter2
npm_hunter2
aHVudGVyMg==
https-proxy=http://proxy.test:3128
cache=/data/npm
message='a; b'
save-exact
)",
               "registry=https://a.test/npm/\n@secret:registry=https://b.test/\nmessage=\"a; "
               "b\"\nsave-exact=true\n");
    check_copy("Yarn 1", R"(# hunter2
registry "https://me:hunter2@a.test"
"//a.test/:_authToken" hunter2
cache-folder /data/yarn
strict-ssl false
)",
               "\"registry\" \"https://a.test\"\n\"strict-ssl\" false\n");
    const std::string yarn = R"(npmRegistryServer: 'https://a.test' # hunter2
npmAuthToken: hunter2
npmAlwaysAuth: true
httpsProxy: "http://proxy.test"
enableTelemetry: false
npmScopes:
  auth0:
    npmRegistryServer: https://b.test
    npmAuthIdent: "me:hunter2"
npmRegistries:
  //c.test:
    npmAuthToken: hunter2
plugins:
  - path: /data/plugin.js
    spec: x
unsafeHttpWhitelist:
- a.test
supportedArchitectures:
  os: [linux, "darwin"]
)";
    check_copy("Yarn", yarn,
               format(Syntax::yaml, parse_json(R"({
        "npmRegistryServer": "https://a.test", "enableTelemetry": false,
        "npmScopes": {"auth0": {"npmRegistryServer": "https://b.test"}}, "unsafeHttpWhitelist": ["a.test"],
        "supportedArchitectures": {"os": ["linux", "darwin"]}})",
                                               "")
                                        .value()));
}

TEST_CASE("a copy of pip's, Go's or asdf's settings keeps the registries and nothing secret") {
    check_copy("pip", R"([global]
# hunter2
index_url: https://me:hunter2@a.test/simple  # hunter2
proxy = me:hunter2@proxy.test:3128
extra-index-url =
    https://hunter2@b.test/simple
    https://c.test/simple
[install]
client-cert = /data/me.pem
)",
               "[global]\nindex_url = https://a.test/simple\n"
               "extra-index-url = https://b.test/simple\n    https://c.test/simple\n");
    check_copy(
        "Go",
        "GOPROXY=https://me:hunter2@a.test,direct\nGOAUTH=login hunter2\nGOPATH=/data\nGONOPROXY=b.test\n",
        "GOPROXY=https://a.test,direct\nGONOPROXY=b.test\n");
    check_copy("asdf", "nodejs\t20 22 # hunter2\n", "nodejs 20 22\n");
}

TEST_CASE("a copy of settings in TOML keeps the registries and nothing secret") {
    check_copy("cargo", R"([registry]
token = "hunter2"
global-credential-providers = ["cargo:token-from-stdout echo hunter2"]
[registries.token-mill] # hunter2
index = "sparse+https://a.test/"
token = "hunter2"
[env]
API_KEY = {value = "hunter2"}
[http]
proxy = "proxy.test:3128"
[target.'cfg(unix)']
rustflags = ["-C", "x=\"y\""]
)",
               "[registries.token-mill]\nindex = \"sparse+https://a.test/\"\n"
               "[target.\"cfg(unix)\"]\nrustflags = [\"-C\", \"x=\\\"y\\\"\"]\n");
    check_copy(
        "uv",
        "[[index]]\nurl = 'https://me:hunter2@a.test/simple'\ndefault = true\nauthenticate = 'always'\n",
        "index = [{default = true, url = \"https://a.test/simple\"}]\n");
    check_copy("Bun", "preload = ['x']\n[install.scopes]\nme = {url = 'https://a.test', token = 'hunter2'}\n",
               "[install.scopes.me]\nurl = \"https://a.test\"\n");
    check_copy("mise", "[tools]\nnode = '22'\n[env]\nANYTHING = 'hunter2'\n", "[tools]\nnode = \"22\"\n");
}

TEST_CASE("a copy of Maven's settings keeps the mirrors and nothing secret") {
    check_copy("Maven", maven_settings, R"(<settings>
  <mirrors>
    <mirror>
      <id>corp</id>
      <url>https://a.test/maven</url>
    </mirror>
    <mirror>
      <id>locked</id>
      <url>https://c.test/?a&amp;b</url>
    </mirror>
  </mirrors>
  <profiles>
    <profile>
      <repositories>
        <repository>
          <id>extra</id>
          <url>https://b.test/</url>
        </repository>
      </repositories>
    </profile>
  </profiles>
</settings>
)");
}

TEST_CASE("settings that cannot be read get a message that names the cause and quotes nothing") {
    CHECK(copy_or_complaint("pip", "\nhunter2\n") == "line 2 comes before any [section]");
    CHECK(copy_or_complaint("pip", "[global]\nhunter2\n") == "line 2 has no key and =");
    CHECK(copy_or_complaint("cargo", "a = 1\n[hunter2]\n[hunter2]\n") == "line 3 cannot be read as TOML");
    CHECK(copy_or_complaint("Yarn 1", "a \"hunter2\n") == "line 1 is not a key and one value");
    CHECK(copy_or_complaint("Go", "hunter2\n") == "line 1 is not a name and a value");
    CHECK(copy_or_complaint("Maven", "<settings>\n<a>hunter2").starts_with("line 2 cannot be read as XML"));
    for (const char* yaml :
         {"a: 1\nb: |\n  hunter2\n", "a: 1\nb: *x\n", "a: hun\n  ter2\n", "a: 1\nb: {c: d}\n"}) {
        CHECK(copy_or_complaint("Yarn", yaml).starts_with("line 2 is not plain YAML"));
    }
    CHECK(copy_or_complaint("npm", std::string("\xff\xfe"
                                               "a\0=\0",
                                               6))
              .ends_with("save it as UTF-8"));
    CHECK(copy_or_complaint("npm", "init-author-name=Ren\xe9\n").ends_with("save it as UTF-8"));
    CHECK(copy_or_complaint("npm", "; Ren\xe9\nfund=false\n") == "fund=false\n");
}

TEST_CASE("logins are found as each tool would send them") {
    CHECK(logins_of("npm", {"registry=https://d.test\n_auth=bWU6b2xk\n//a.test/npm/:_authToken=${TOKEN}\n"
                            "//b.test:8443/:username=me\n//b.test:8443/:_password=cHc=\n"
                            "//c.test/:_authToken=${UNSET}\n"}) ==
          Texts{"a.test:80:443/npm/ Bearer from-variable", "b.test:8443/ me:pw", "d.test:443/ me:old"});
    CHECK(logins_of("Yarn",
                    {"npmRegistryServer: https://a.test\nnpmAuthToken: ${UNSET:-usual}\n"
                     "npmScopes:\n  s:\n    npmRegistryServer: https://b.test/s\n    npmAuthIdent: me:pw\n"
                     "npmRegistries:\n  //c.test:\n    npmAuthToken: abc\n"}) ==
          Texts{"b.test:443/s/ me:pw", "c.test:80:443/ Bearer abc", "a.test:443/ Bearer usual"});
    CHECK(logins_of("Bun", {"[install]\nregistry = {url = 'https://a.test', token = '$TOKEN'}"}) ==
          Texts{"a.test:443/ Bearer from-variable"});
    CHECK(logins_of(
              "pip",
              {"[global]\nindex-url = https://me:p%40w@a.test/py/simple\nfind-links = https://me@b.test"}) ==
          Texts{"a.test:443/py/* me:p@w"});
    CHECK(logins_of("Go", {"GOPROXY=https://a.test,http://me:pw@b.test/go|direct"}) ==
          Texts{"b.test:80/go/ me:pw"});
    CHECK(logins_of("cargo",
                    {"[registries]\nc.index = 'sparse+https://a.test/i/'\nd.index = 'sparse+https://b.test'",
                     "[registries.c]\ntoken = 'Bearer abc'"}) == Texts{"a.test:443/i/* Bearer abc"});
    CHECK(logins_of("Maven", {maven_settings}) ==
          Texts{"a.test:443/maven/ me:a&b", "b.test:443/ ci:from-variable"});
    CHECK(
        logins_of("netrc", {"# machine b.test\nmachine a.test\n login me password \"p w\"\n"
                            "macdef m\nmachine c.test login a password b\n\ndefault login a password b\n"}) ==
        Texts{"a.test/ me:p w"});
}

TEST_CASE("a request gets the login with the longest path that surely holds it") {
    const auto login = [](const std::string& name, const char* host, const std::string& path,
                          bool covers_host) {
        const LoginScope scope{Host::parse(host).value(), {443}, path, covers_host};
        return Credential{name,  "for-" + name,    name, {HostPattern::parse("*.test").value()},
                          false, AddedLogin{scope}};
    };
    const std::vector<Credential> all{login("npm", "a.test", "/npm/", false),
                                      login("team", "a.test", "/npm/team/", false),
                                      login("pip", "b.test", "/py/", true),
                                      login("go", "b.test", "/go/", false),
                                      {"key", "for-key", "key", {HostPattern::parse("a.test").value()}}};
    const auto chosen = [&](const char* target, const char* path,
                            const std::string& authorization = "Bearer x") {
        const proxy::http::Head request{.headers = {{"Authorization", authorization}}};
        const Credential* found = choose_login(request, all, Target::parse(target, 443).value(), path);
        return found == nullptr ? "" : found->name;
    };
    CHECK(chosen("a.test", "/npm/@scope%2fname") == "npm");
    CHECK(chosen("a.test", "/npm/team") == "team");
    CHECK(chosen("b.test", "/files/x") == "pip");
    CHECK(chosen("b.test", "/go/x") == "go");
    for (const char* path : {"/", "/npmx", "/npm/../admin", "/npm/%2e%2e/admin", "/npm/..;/admin"}) {
        CHECK(chosen("a.test", path).empty());
    }
    CHECK(chosen("a.test:8443", "/npm/x").empty());
    CHECK(chosen("c.test", "/npm/x").empty());
    CHECK(chosen("a.test", "/npm/x", "Bearer for-key").empty());

    proxy::http::Head request{.headers = {{"Authorization", "Bearer for-npm"}}};
    CHECK(inject(request, all, Target::parse("a.test:443").value(), true).used.empty());
}

}  // namespace
}  // namespace cordon::tool_settings
