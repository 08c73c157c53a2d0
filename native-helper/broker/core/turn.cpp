#include "native-helper/broker/core/turn.hpp"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>

#include "native-helper/clock.hpp"

namespace cordon::helper::broker {
namespace {

bool is_turn_shared = false;
pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
std::atomic<int> errands = 0;

// Others are usually done sooner than a sleeping thread could be woken.
template <typename Test>
bool comes_true_soon(Test test) {
    constexpr int64_t eager_ns = 100'000;
    if (test()) return true;
    for (const int64_t start = nanoseconds_now(); nanoseconds_now() - start < eager_ns; ::sched_yield()) {
        if (test()) return true;
    }
    return false;
}

void take_turn() {
    if (is_turn_shared && !comes_true_soon([] { return ::pthread_mutex_trylock(&turn) == 0; }))
        ::pthread_mutex_lock(&turn);
}

void give_up_turn() {
    if (is_turn_shared) ::pthread_mutex_unlock(&turn);
}

}  // namespace

void begin_taking_turns() {
    is_turn_shared = true;
    take_turn();
}

bool takes_turns() {
    return is_turn_shared;
}

Turn::Turn() {
    take_turn();
}

Turn::~Turn() {
    give_up_turn();
}

Pause::Pause() {
    give_up_turn();
}

Pause::~Pause() {
    take_turn();
}

Errand::Errand() {
    ++errands;
    give_up_turn();
}

Errand::~Errand() {
    --errands;
    take_turn();
}

void await_errands() {
    if (comes_true_soon([] { return errands == 0; })) return;
    while (errands != 0) ::usleep(100);
}

}  // namespace cordon::helper::broker
