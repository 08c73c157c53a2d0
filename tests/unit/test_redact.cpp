#include "orchestrator/audit/redact.hpp"
#include "proto/base/text.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;

namespace {

std::string text(const std::string& given, const Environment& known = {}) {
    return Redactor(known).text(given);
}

std::string command(const Lines& argv) {
    const Redactor redactor({});
    Lines words;
    for (size_t i = 0; i < argv.size(); ++i) words.push_back(redactor.argument(argv, i));
    return join(words, "|");
}

}  // namespace

TEST_CASE("the values of secret variables are taken out wherever they stand") {
    const Environment known{{"DB_PASSWORD", "Correct-Horse"}, {"A_TOKEN", "true"},
                            {"PWD", "/home/me/project"},      {"SSH_AUTH_SOCK", "/run/agent.sock"},
                            {"TOKEN_FILE", "/etc/token"},     {"ODD", "Authorization: abc"}};
    CHECK(text("xCorrect-Horsey correct-horse.example:443", known) == "x[redacted]y [redacted].example:443");
    CHECK(text("Authorization: abc", known) == "[redacted]");
    const std::string ordinary = "true /home/me/project /run/agent.sock /etc/token";
    CHECK(text(ordinary, known) == ordinary);
}

TEST_CASE("a secret in a script is taken out, and what follows it stays") {
    for (const char* script : {
             "API_KEY=s3cret make",
             "export PGPASSWORD='a s3cret'; make",
             "# don't\nTOKEN='a s3cret' make",
             R"(docker run -e "DB_PASS=a s3cret" make)",
             R"(x --password "a \" s3cret" make)",
             "x --client-secret=s3cret make",
             "x --token \\\n s3cret make",
             "x -Dsonar.authToken=s3cret make",
             "x //registry.example/:_authToken=s3cret make",
             "git clone https://me:s3@cret@example.org/make",
             "git clone https://0123456789abcdefs3cret@example.org/make",
             "http_proxy=me:s3cret@proxy:3128 make",
             "https_proxy=http://me:s3cret@make",
             "curl 'https://example.org/?a=1&access_token=s3cret&make'",
             "curl https://example.org/?X-Amz-Signature=s3cret make",
             "curl -H 'Authorization: Bearer s3cret' make",
             R"(curl -H 'Cookie: a="1"; b=s3cret' make)",
             "curl -H \"x-api-key:s3cret\" make",
             "curl -u me:s3cret make",
             "curl -su 'me:a s3cret' make",
             "curl -ume:s3cret make",
             "curl --user=me:s3cret make",
             R"(curl -d '{"password": "a s3cret","make":1}')",
             R"(curl -d "{\"apiKey\":\"a s3cret\"}" make)",
             "echo ghp_0123456789abcdefs3cret make",
             "echo x.npm_0123456789abcdefs3cret make",
             "echo eyJhbGciOiJIUzI1NiJ9.e30.s3cret make",
             "echo '-----BEGIN EC PRIVATE KEY-----\ns3cret\n-----END EC PRIVATE KEY-----' make",
             "make -----BEGIN PGP PRIVATE KEY BLOCK-----\ns3cret",
         }) {
        const std::string clean = command({"sh", "-c", "--", script});
        CAPTURE(script, clean);
        CHECK_FALSE(mentions(clean, "s3"));
        CHECK(mentions(clean, "[redacted]"));
        CHECK(mentions(clean, "make"));
    }
}

TEST_CASE("an argument is judged by those before it") {
    CHECK(command({"x", "--password", "a b", "c"}) == "x|--password|[redacted]|c");
    CHECK(command({"env", "TOKEN=a b;c", "--api-key=d e"}) == "env|TOKEN=[redacted]|--api-key=[redacted]");
    CHECK(command({"/bin/curl", "-u", "a:b", "-ua:b c"}) == "/bin/curl|-u|[redacted]|-u[redacted]");
    CHECK(command({"curl", "-H", "Cookie: a=\"b\""}) == "curl|-H|Cookie: [redacted]");
    CHECK(command({"git", "-c", "http.extraHeader=Authorization: Basic YQ=="}) ==
          "git|-c|http.extraHeader=Authorization: [redacted]");
    CHECK(command({"docker", "run", "-u", "1:1"}) == "docker|run|-u|1:1");
    CHECK(command({"x", "--with-token", "--verbose"}) == "x|--with-token|--verbose");
}

TEST_CASE("ordinary commands stay readable") {
    for (const char* script : {
             "CC=clang make -j8 test && sort -u --key=2 a | uniq",
             "git commit --author='A <a@example.org>' -m 'auth: fix the token refresh'",
             "git clone ssh://git@example.org:22/a git@example.org:a/b",
             "git checkout 0fb31450123456789abcdef0123456789abcdef01",
             "grep -rn password src/token.py; cargo test auth::token",
             "docker login --password-stdin example.org; docker run -u 1000:1000 a",
             "x --max-tokens 100 --token-file t --no-auth a --sort-key name --tokenizer=b",
             "curl -u me 'https://example.org:8443/a@b?q=token&page=2'",
             "npm_config_https_proxy=http://proxy:3128 python -c 'import hf_hub_download_helpers'",
             "cannot open \"/run/api-token\": denied; /run/api-token: denied",
             "-----BEGIN CERTIFICATE-----\nabc\n-----END CERTIFICATE-----",
         }) {
        CHECK(text(script) == script);
    }
}

TEST_CASE("text that stops anywhere is still redacted safely") {
    const std::string whole = R"(curl -u 'a:b' ?key="c" \"token\":\"d\" "x-token: e" PASS=\ ://f:g@ --pat \)"
                              "\n-----BEGIN PRIVATE KEY-----END";
    for (size_t start = 0; start < whole.size(); ++start) {
        for (size_t length = 0; start + length <= whole.size(); ++length) {
            REQUIRE_NOTHROW(command({"curl", whole.substr(start, length)}));
        }
    }
}
