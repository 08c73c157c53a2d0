// A diagnosis for people and for programs.
#pragma once

#include "orchestrator/diagnostics/doctor/diagnose.hpp"
#include "proto/json/value.hpp"

namespace cordon::doctor {

std::string to_lines(const Diagnosis& diagnosis);
Json to_json(const Diagnosis& diagnosis, const Facts& facts);

}  // namespace cordon::doctor
