// Each parser is fed at every split point, as the network may deliver it.
#include "orchestrator/proxy/http/messages.hpp"
#include "orchestrator/proxy/socks/messages.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;
using namespace cordon::proxy;
using namespace std::string_literals;

namespace {

// "TARGET|BODY|WHAT IS LEFT", or the status that refuses it.
std::string read_request(const std::string& bytes, size_t split) {
    http::Parser parser = http::Parser::for_request();
    std::optional<http::Head> head;
    std::string buffer;
    std::string body;
    try {
        for (const std::string& piece : {bytes.substr(0, split), bytes.substr(split)}) {
            buffer += piece;
            if (!head) head = parser.take_head(buffer);
            if (head) body += parser.take_body(buffer);
        }
    } catch (const http::BadMessage& bad) {
        return concat(bad.status());
    }
    return head && parser.is_done() ? concat(head->target, "|", body, "|", buffer) : "incomplete";
}

void check_every_split(const std::string& bytes, const std::string& expected) {
    for (size_t split = 0; split <= bytes.size(); ++split) {
        CAPTURE(bytes, split);
        REQUIRE(read_request(bytes, split) == expected);
    }
}

}  // namespace

TEST_CASE("a request ends exactly where its framing says") {
    check_every_split("\r\nGET /a HTTP/1.1\r\nA: b\r\n\r\nnext", "/a||next");
    check_every_split("PUT /a HTTP/1.0\r\nContent-Length: 3\r\n\r\nabcnext", "/a|abc|next");
    check_every_split(
        "PUT /a HTTP/1.1\r\nTransfer-Encoding: Chunked\r\n\r\n1;x=y\r\na\r\n2\r\nbc\r\n0\r\nT: 1\r\n\r\nnext",
        "/a|abc|next");
    check_every_split("PUT /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\nnext", "/a||next");
}

TEST_CASE("a chunked body may come a byte at a time, even an empty one") {
    for (const auto& [bytes, expected] :
         {std::pair{"0\r\n\r\n"s, ""}, {"1\r\na\r\n0\r\nT: 1\r\n\r\n", "a"}}) {
        http::Parser parser = http::Parser::for_request();
        std::string buffer = "PUT /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
        REQUIRE(parser.take_head(buffer));
        std::string body;
        for (const char byte : bytes) body += parser.take_body(buffer += byte);
        CHECK((parser.is_done() && body == expected && buffer.empty()));
    }
}

TEST_CASE("a response's codings are plain names") {
    const auto take = [](std::string_view coding) {
        std::string head = concat("HTTP/1.1 200 OK\r\nTransfer-Encoding: ", coding,
                                  "\r\nTransfer-Encoding: chunked\r\n\r\n");
        return http::Parser::for_response(false).take_head(head).has_value();
    };
    CHECK(take("X-Gzip, br"));
    for (const char* coding : {"a:/", "a b", "a;q=\"", "\x9a"})
        CHECK_THROWS_AS(take(coding), http::BadMessage);
}

TEST_CASE("framing that could be read two ways is refused") {
    for (const char* rest :
         {"1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
          "1.1\r\nTransfer-Encoding: chunked, chunked\r\n\r\n0\r\n\r\n",
          "1.1\r\nTransfer-Encoding: chunked\r\nTransfer-Encoding: identity\r\n\r\n0\r\n\r\n",
          "1.1\r\nTransfer-Encoding:\r\n\r\n", "1.1\r\nContent-Length:\r\n\r\n",
          "1.1\r\nContent-Length: 1, 2\r\n\r\nab", "1.1\r\nContent-Length: 99999999999999999999\r\n\r\n",
          "1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nabc\r\n0\r\n\r\n",
          "1.1\r\nTransfer-Encoding: chunked\r\n\r\n10000000000000001\r\na\r\n0\r\n\r\n",
          "1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nTransfer-Encoding: chunked\r\n\r\n",
          "1.1\r\nA: b\rContent-Length: 1\r\n\r\na", "1.1\n\n"}) {
        check_every_split("PUT / HTTP/"s + rest, "400");
    }
}

TEST_CASE("a status has three digits, and the first is not 0") {
    const auto status_of = [](const std::string& digits) {
        std::string buffer = "HTTP/1.1 " + digits + " \r\n\r\n";
        return http::Parser::for_response(false).take_head(buffer)->status;
    };
    CHECK(status_of("100") == 100);
    CHECK(status_of("999") == 999);
    for (const char* digits : {"000", "099", "20", "2000"})
        CHECK_THROWS_AS(status_of(digits), http::BadMessage);
}

TEST_CASE("a head may be 64 KiB exactly, and nothing else grows without bound") {
    const std::string start = "GET / HTTP/1.1\r\nA: ";
    const std::string whole = start + std::string(http::head_limit - start.size() - 4, 'a') + "\r\n\r\n";
    CHECK(read_request(whole, 100) == "/||");
    CHECK(read_request("G" + whole, 100) == "431");
    CHECK(read_request("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;" + std::string(70000, 'x'),
                       100) == "400");
}

TEST_CASE("cordon's own answers cannot be split by what they quote") {
    const std::string answer = http::own_response(403, "a\r\nSet-Cookie: b");
    CHECK_FALSE(mentions(answer, "\nSet-Cookie"));
    CHECK(mentions(answer, "Set-Cookie"));
}

TEST_CASE("SOCKS5 messages are taken whole, and what follows is left") {
    const std::vector<std::pair<std::string, std::string>> cases{
        {"\3\4a\0\r\n"s, "a\0\r\n"s},
        {"\1\x7f\0\0\1"s, "127.0.0.1"},
        {"\4"s + std::string(15, '\0') + "\2", "::2"},
    };
    for (const auto& [address, host] : cases) {
        const std::string bytes = "\5\2\2\0\5\1\0"s + address + "\1\xbbrest";
        for (size_t split = 0; split <= bytes.size(); ++split) {
            std::string buffer;
            std::optional<bool> greeted;
            std::optional<socks::Request> request;
            for (const std::string& piece : {bytes.substr(0, split), bytes.substr(split)}) {
                buffer += piece;
                if (!greeted) greeted = socks::take_greeting(buffer);
                if (greeted && !request) request = socks::take_request(buffer);
            }
            REQUIRE((greeted == true && request && request->verdict == socks::Reply::succeeded));
            REQUIRE(concat(request->host, "|", request->port, "|", buffer) == host + "|443|rest");
        }
    }
}
