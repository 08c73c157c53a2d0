#include "orchestrator/support/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "proto/base/text.hpp"

namespace cordon::log {
namespace {

spdlog::logger& logger() {
    static spdlog::logger instance = [] {
        spdlog::logger made("cordon", std::make_shared<spdlog::sinks::stderr_sink_mt>());
        made.set_pattern("%n: %v");
        return made;
    }();
    return instance;
}

}  // namespace

void set_name(std::string_view program) {
    logger().set_pattern(concat(program, ": %v"));
}

void set_debug(bool enabled) {
    if (enabled) logger().set_level(spdlog::level::debug);
}

void notice(std::string_view message) {
    logger().log(spdlog::level::info, printable(message));
}

void debug(std::string_view message) {
    logger().log(spdlog::level::debug, concat("debug: ", printable(message)));
}

}  // namespace cordon::log
