#define CATCH_CONFIG_RUNNER
#include "tests/unit/catch.hpp"

// NOLINTNEXTLINE(bugprone-exception-escape): that fails the tests, as it should
int main(int argc, char** argv) {
    return Catch::Session().run(argc, argv);
}
