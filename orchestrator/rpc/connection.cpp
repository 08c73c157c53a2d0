#include "orchestrator/rpc/connection.hpp"

namespace cordon::rpc {
namespace {

constexpr std::chrono::seconds patience_with_halves(30);
constexpr size_t batch_answer_limit = size_t{64} << 20U;

}  // namespace

struct Connection::Batch {
    Json answers = Json::array();
    size_t missing = 0;
    size_t bytes = 0;

    void require_room() const {
        if (bytes > batch_answer_limit)
            throw Fault(Code::limit, "the batch's answer is too large to take more");
    }
};

void Connection::notify(std::string_view method, Json params, std::vector<Fd> descriptors) {
    wire_.send(request_message(std::nullopt, method, std::move(params)), std::move(descriptors));
}

Task<> Connection::take_requests(Handler handler) {
    try {
        for (;;) {
            co_await wire_.drained_to(unread_limit);
            const std::optional<Line> line = co_await wire_.receive(patience_with_halves);
            if (!line || !wire_.is_open()) co_return;
            if (line->is_too_long) {
                wire_.send(error_message(Json(), Code::not_a_request,
                                         concat("a message can have at most ", message_limit, " bytes")));
            } else {
                start(parse_parcel(line->text), handler);
            }
        }
    } catch (const Fault& fault) {
        wire_.send(error_message(Json(), fault.code(), fault.what()));
        wire_.close();
    }
}

void Connection::start(Parcel parcel, const Handler& handler) {
    const auto batch = parcel.is_batch ? std::make_shared<Batch>() : nullptr;
    for (Json& rejection : parcel.rejections) {
        if (batch) {
            batch->answers.add(std::move(rejection));
        } else {
            wire_.send(rejection);
        }
    }
    if (batch) batch->missing = parcel.requests.size();
    if (batch && batch->missing == 0) wire_.send(batch->answers);
    for (Request& request : parcel.requests) {
        ++unanswered_;
        if (batch) request.require_room = [batch] { batch->require_room(); };
        std::optional<Json> id = request.id;
        detach(*loop_, answer(shared_from_this(), handler(std::move(request)), std::move(id), batch));
    }
}

Task<> Connection::answer(std::shared_ptr<Connection> self, Task<Json> work, std::optional<Json> id,
                          std::shared_ptr<Batch> batch) {
    const Json named = id.value_or(Json());
    Json message;
    try {
        if (batch) batch->require_room();
        Json result = co_await std::move(work);
        message = result_message(named, std::move(result));
    } catch (const Withdrawn&) {
        id.reset();
    } catch (const Fault& fault) {
        message = error_message(named, fault.code(), fault.what(), fault.data());
    } catch (const BadPolicy& mistake) {
        message = error_message(named, Code::bad_parameter, mistake.what());
    } catch (const std::exception& failure) {
        message = error_message(named, Code::failed, failure.what());
    }
    if (id && !batch) self->wire_.send(message);
    if (id && batch) {
        batch->bytes += to_text(message).size();
        batch->answers.add(std::move(message));
    }
    if (batch && --batch->missing == 0 && !batch->answers.items.empty()) self->wire_.send(batch->answers);
    --self->unanswered_;
    self->answered_.announce();
}

Task<> Connection::settled() {
    while (unanswered_ > 0) co_await answered_.wait();
    co_await wire_.drained_to(0);
}

}  // namespace cordon::rpc
