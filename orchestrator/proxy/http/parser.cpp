#include "orchestrator/proxy/http/parser.hpp"

// A peer's bytes must not abort the process. Beast 1.81 asserts, wrongly, when an empty chunked body comes in
// pieces.
#define BOOST_DISABLE_ASSERTS
#include <boost/beast/http/basic_parser.hpp>

namespace cordon::proxy::http {

namespace beast = boost::beast;

class Parser::State {
public:
    State(int bad_status, size_t limit) : bad_status(bad_status), limit(limit) {}
    State(const State&) = delete;
    State& operator=(const State&) = delete;
    virtual ~State() = default;

    // How much of `bytes` was used. Beast's need_more is no error.
    virtual size_t feed(std::string_view bytes, beast::error_code& failure) = 0;
    virtual void feed_end(beast::error_code& failure) = 0;
    virtual bool done() const = 0;
    virtual Framing framing() const = 0;

    int bad_status;
    size_t limit;
    size_t searched = 0;  // of the buffer, for the end of the head
    bool status_only = false;
    bool in_body = false;
    Head head;
    std::string body;
    std::vector<Header> trailers;
};

namespace {

template <bool IsRequest>
// NOLINTNEXTLINE(misc-multiple-inheritance): Beast calls back only into a class that derives from its parser
class BeastState final : public Parser::State, private beast::http::basic_parser<IsRequest> {
public:
    BeastState(bool has_no_body, size_t limit) : State(IsRequest ? 400 : 502, limit) {
        this->header_limit(static_cast<uint32_t>(limit) + 1);
        this->body_limit(UINT64_MAX);
        this->skip(has_no_body);
    }

    size_t feed(std::string_view bytes, beast::error_code& failure) override {
        return this->put(boost::asio::const_buffer(bytes.data(), bytes.size()), failure);
    }
    void feed_end(beast::error_code& failure) override { this->put_eof(failure); }
    bool done() const override { return this->is_done(); }
    Framing framing() const override {
        if (this->is_done()) return Framing::none;
        return this->chunked() ? Framing::chunked : this->need_eof() ? Framing::until_close : Framing::length;
    }

private:
    using Text = beast::string_view;
    using Code = beast::error_code;

    void on_request_impl(beast::http::verb /*verb*/, Text method, Text target, int version,
                         Code& /*code*/) override {
        head.method = method;
        head.target = target;
        head.is_http10 = version == 10;
    }
    void on_response_impl(int status, Text reason, int version, Code& /*code*/) override {
        head.status = status;
        head.reason = reason;
        head.is_http10 = version == 10;
    }
    void on_field_impl(beast::http::field /*field*/, Text name, Text value, Code& /*code*/) override {
        (in_body ? trailers : head.headers).push_back({name, value});
    }
    size_t on_body_impl(Text bytes, Code& /*code*/) override {
        body.append(bytes.data(), bytes.size());
        return bytes.size();
    }
    size_t on_chunk_body_impl(uint64_t /*remaining*/, Text bytes, Code& code) override {
        return on_body_impl(bytes, code);
    }
    void on_header_impl(Code& /*code*/) override {}
    void on_body_init_impl(const boost::optional<uint64_t>& /*length*/, Code& /*code*/) override {}
    void on_chunk_header_impl(uint64_t /*size*/, Text /*extensions*/, Code& /*code*/) override {}
    void on_finish_impl(Code& /*code*/) override {}
};

// Beast 1.81 lets each of these through.
void check_framing(const Head& head, int bad_status) {
    const std::vector<std::string> lengths = head.tokens("content-length");
    if (std::ranges::adjacent_find(lengths, std::not_equal_to()) != lengths.end()) {
        throw BadMessage(bad_status, "Content-Length is given twice, differently");
    }
    if (!head.has("transfer-encoding")) return;
    if (head.has("content-length")) {
        throw BadMessage(bad_status, "both Content-Length and Transfer-Encoding are given");
    }
    if (head.is_http10) throw BadMessage(bad_status, "HTTP/1.0 has no Transfer-Encoding");
    const std::vector<std::string> codings = head.tokens("transfer-encoding");
    if (head.status == 0 && codings.size() > 1) {
        throw BadMessage(bad_status, "a request's only coding may be chunked");
    }
    // A client could stop reading the list at anything else, and so miss "chunked".
    if (join(codings, "").find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
        throw BadMessage(bad_status, "Transfer-Encoding is not a list of names");
    }
    const bool has_body = head.status == 0 || head.framing != Framing::none;
    if (std::ranges::count(codings, "chunked") != 1 || codings.back() != "chunked" ||
        (has_body && head.framing != Framing::chunked)) {
        throw BadMessage(bad_status, "Transfer-Encoding does not end in chunked, once");
    }
}

// Where the empty line that ends a head ends. Beast then judges whether its line ends are proper.
size_t end_of_head(std::string_view bytes, size_t from) {
    for (size_t at = from; (at = bytes.find('\n', at)) != std::string_view::npos; ++at) {
        if (bytes.substr(at + 1).starts_with('\n')) return at + 2;
        if (bytes.substr(at + 1).starts_with("\r\n")) return at + 3;
    }
    return std::string_view::npos;
}

// Small servers end lines with a bare LF, or leave out the space before an empty reason. Clients accept
// both, and a response's head is written anew before any client sees it.
std::string tidy_response_head(std::string_view bytes) {
    std::string tidy;
    for (const char letter : bytes) {
        if (letter == '\n' && !tidy.ends_with('\r')) tidy += '\r';
        tidy += letter;
    }
    constexpr size_t status_end = std::string_view("HTTP/1.1 200").size();
    if (tidy.find('\r') == status_end) tidy.insert(status_end, " ");
    return tidy;
}

}  // namespace

bool Header::is(std::string_view lower_name) const {
    return name.size() == lower_name.size() && beast::iequals(name, {lower_name.data(), lower_name.size()});
}

bool Head::has(std::string_view lower_name) const {
    return std::ranges::any_of(headers, [&](const Header& header) { return header.is(lower_name); });
}

std::vector<std::string> Head::tokens(std::string_view lower_name) const {
    std::vector<std::string> all;
    for (const Header& header : headers) {
        if (!header.is(lower_name)) continue;
        for (const std::string_view item : split(header.value, ',')) all.push_back(ascii_lower(trim(item)));
    }
    return all;
}

Parser::Parser(std::unique_ptr<State> state) : state_(std::move(state)) {}
Parser::Parser(Parser&&) noexcept = default;
Parser::~Parser() = default;

Parser Parser::for_request() {
    return Parser(std::make_unique<BeastState<true>>(false, head_limit));
}

Parser Parser::for_response(bool answers_head) {
    return Parser(std::make_unique<BeastState<false>>(answers_head, head_limit));
}

Parser Parser::for_tunnel_answer(size_t limit) {
    Parser parser(std::make_unique<BeastState<false>>(true, limit));
    parser.state_->status_only = true;
    return parser;
}

std::optional<Head> Parser::take_head(std::string& buffer) {
    State& state = *state_;
    const bool is_request = state.bad_status == 400;
    // Some clients send an empty line after a body.
    buffer.erase(0, buffer.find_first_not_of("\r\n"));
    const size_t end = end_of_head(buffer, state.searched);
    if (std::min(end, buffer.size()) > state.limit) {
        throw BadMessage(is_request ? 431 : 502, "the head is larger than ", state.limit / 1024, " KiB");
    }
    // No head holds such a byte first, and a client that speaks TLS or SOCKS here would wait for ever.
    if (!buffer.empty() && static_cast<unsigned char>(buffer.front()) <= ' ') {
        throw BadMessage(state.bad_status, "this is not HTTP");
    }
    state.searched = buffer.size() - std::min<size_t>(buffer.size(), 2);
    if (end == std::string_view::npos) return std::nullopt;

    std::string bytes =
        state.status_only ? buffer.substr(0, buffer.find('\n')) + "\n\n" : buffer.substr(0, end);
    if (!is_request) bytes = tidy_response_head(bytes);
    beast::error_code failure;
    if (state.feed(bytes, failure) != bytes.size() || failure) {
        throw BadMessage(state.bad_status, "malformed head: ", failure.message());
    }
    if (!is_request && state.head.status < 100) throw BadMessage(502, "malformed head: bad status");
    buffer.erase(0, end);
    state.in_body = true;
    state.head.framing = state.framing();
    check_framing(state.head, state.bad_status);
    return std::move(state.head);
}

std::string Parser::take_body(std::string& buffer) {
    State& state = *state_;
    std::string_view rest = buffer;
    while (!rest.empty() && !state.done()) {
        beast::error_code failure;
        rest.remove_prefix(state.feed(rest, failure));
        if (failure == beast::http::error::need_more && rest.size() <= state.limit) break;
        if (failure) throw BadMessage(state.bad_status, "malformed body: ", failure.message());
    }
    buffer.erase(0, buffer.size() - rest.size());
    for (const Header& trailer : state.trailers) {
        if (trailer.is("content-length") || trailer.is("transfer-encoding")) {
            throw BadMessage(state.bad_status, "a trailer changes the framing");
        }
    }
    return std::exchange(state.body, {});
}

void Parser::end_of_input() {
    beast::error_code failure;
    state_->feed_end(failure);
    if (failure) throw BadMessage(state_->bad_status, "the body was cut short");
}

bool Parser::is_done() const {
    return state_->done();
}

const std::vector<Header>& Parser::trailers() const {
    return state_->trailers;
}

}  // namespace cordon::proxy::http
