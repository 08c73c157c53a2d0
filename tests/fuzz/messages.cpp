// Control messages and RPC.
#include "orchestrator/rpc/messages.hpp"

#include <sys/socket.h>

#include "orchestrator/backends/supervisor_messages.hpp"
#include "orchestrator/rpc/handover.hpp"
#include "orchestrator/support/lines.hpp"
#include "proto/base/passing.hpp"
#include "proto/wire/file_call.hpp"
#include "proto/wire/holding.hpp"
#include "proto/wire/recording.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace cordon::fuzz {
namespace {

void check_record(std::string_view bytes, const auto& decode) {
    const auto record = decode(bytes);
    if (!record) return;
    const std::string encoded = control::encode(*record);
    const auto again = decode(encoded);
    require(encoded.size() == bytes.size() && again && control::encode(*again) == encoded,
            "a record reads back the same, and holds no more than was sent");
}

int lowest_free_descriptor(const Fd& any) {
    return Fd(::dup(any.get())).get();
}

void check_meaning(const control::Message& message) {
    using control::Type;
    for (const Stage stage :
         {Stage::opening, Stage::making_socket, Stage::starting, Stage::running, Stage::ended}) {
        if (const Status fits = check_message(message, stage); !fits) {
            require_printable(fits.failure().message);
        } else if (message.type == Type::dial) {
            require(stage >= Stage::running && message.fds.size() == 2 && message.text.size() >= 16 &&
                        std::in_range<uint16_t>(message.number),
                    "a dial has all its parts");
        } else {
            require(message.type < Type::signal_command && message.type != Type::run && message.number >= 0,
                    "a supervisor gives no orders");
        }
    }
    require(parse_usage(message.text).cpu >= std::chrono::nanoseconds(0), "time is not negative");
    check_record(message.text, control::decode_denial);
}

void check_packet(std::string_view packet, std::string_view letters) {
    static const control::ChannelPair pair = or_throw(control::make_channel());
    static const control::ChannelPair other = or_throw(control::make_channel());
    static const Fd unconnected(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    static const Fd file = or_throw(memory_file("fuzz", ""));
    std::vector<int> passed;
    for (const char letter : letters.substr(0, most_passed_fds)) {
        passed.push_back((letter == 's' ? unconnected : letter == 'c' ? other.far : file).get());
    }
    const int free_before = lowest_free_descriptor(pair.far);
    or_throw(send_passing(pair.far.get(), packet, passed));
    if (const auto received = control::receive(pair.near.get()); received && *received) {
        const control::Message& message = **received;
        require(message.text.size() <= control::text_limit && message.text == packet.substr(8) &&
                    message.fds.size() == passed.size(),
                "a message arrives whole or not at all");
        check_meaning(message);
    }
    require(lowest_free_descriptor(pair.far) == free_before, "no message leaves a descriptor open");
}

void check_handover(rpc::Request& request) {
    rpc::Params params(request);
    const Field cli = params["cli"];
    if (!cli) return;
    const Json written = to_json(rpc::read_handover(cli));
    try {
        params.verify();
    } catch (const rpc::Fault& fault) {
        return require_printable(fault.what());
    }
    Document document(written, "again");
    require_same(to_text(written), to_text(to_json(rpc::read_handover(document.root()))),
                 "a handover reads back the same");
}

void check_line(std::string_view line) {
    rpc::Parcel parcel = rpc::parse_parcel(line);
    const size_t count = parcel.requests.size() + parcel.rejections.size();
    require(count >= 1 && count <= (parcel.is_batch ? rpc::batch_limit : 1),
            "each message is served or refused");
    for (const Json& rejection : parcel.rejections) require_round_trip(rejection);
    for (rpc::Request& request : parcel.requests) {
        require_round_trip(rpc::result_message(request.id.value_or(Json()), Json::bytes(request.method)));
        const rpc::Parcel again =
            rpc::parse_parcel(to_text(rpc::request_message(1, request.method, request.params)));
        require(again.requests.size() == 1 && to_text(again.requests[0].params) == to_text(request.params),
                "a request reads back the same");
        request.method = "run";
        check_handover(request);
    }
}

}  // namespace

// A line with a letter for each descriptor (socket, channel or file), then a packet; or else a run's request.
void control(std::string_view input) {
    check_record(input, control::decode_request);
    if (const Result<holding::Order> order = holding::decode_order(input))
        require_same(encode(*order), encode(holding::decode_order(encode(*order)).value()),
                     "an order reads back the same");
    if (const auto answer = file_call::decode_answer(input, {})) {
        const std::string again = encode(*answer) + answer->data;
        require_same(encode(*answer), encode(file_call::decode_answer(again, {}).value()),
                     "a file call's answer reads back the same");
    }
    if (const auto notes = recording::decode(input)) {
        std::string again;
        for (const recording::Note& note : *notes) recording::append(again, note.act, note.path, note.target);
        require_same(std::string(input), again, "notes read back the same");
    }
    const std::string_view descriptors = take_line(input);
    check_packet(input, descriptors);
}

// What a client sends.
void rpc(std::string_view input) {
    constexpr size_t limit = 2048;
    const std::string lines = require_same_however_split(input, [](const Pieces& pieces) {
        LineBuffer buffer(limit);
        std::string taken;
        for (const std::string_view piece : pieces) {
            buffer.add(piece);
            while (const std::optional<Line> line = buffer.take()) {
                require(line->text.size() <= limit, "a line is within the limit");
                taken += line->is_too_long ? "too long\n" : line->text + '\n';
            }
        }
        return taken;
    });
    for (const std::string_view line : split(lines, '\n')) check_line(line);
}

}  // namespace cordon::fuzz
