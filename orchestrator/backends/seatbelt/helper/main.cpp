// sandbox-helper on macOS, where it serves the engine and has no use alone.
#include "orchestrator/backends/seatbelt/helper/stages.hpp"
#include "orchestrator/support/failure.hpp"
#include "proto/base/fd.hpp"

namespace cordon::seatbelt {
namespace {

void run(std::vector<std::string> words) {
    if (words.size() == 3 && words[0] == "--connect") return connect_through_proxy(words[1], words[2]);
    if (words.size() >= 2 && words[1] == CORDON_VERSION) {
        if (words[0] == "--keep" && words.size() > 2) return keep({words.begin() + 2, words.end()});
        if (words[0] == "--enter" || words[0] == "--enter-excluded") return enter(words[0] == "--enter");
    }
    throw Failure("on macOS it is started only by cordon " CORDON_VERSION "; use `cordon run`");
}

}  // namespace
}  // namespace cordon::seatbelt

int main(int argc, char** argv) {
    try {
        cordon::seatbelt::run({argv + std::min(argc, 1), argv + argc});
        return 0;
    } catch (const std::exception& failure) {
        (void)cordon::write_all(STDERR_FILENO, cordon::concat("sandbox-helper: ", failure.what(), "\n"));
        return 1;
    }
}
