#include "native-helper/seccomp/program.hpp"

#include <linux/audit.h>
#include <linux/seccomp.h>

#include <cstddef>
#include <span>

namespace cordon::helper::seccomp {
namespace {

constexpr uint32_t x32_bit = 0x40000000;

// Numbers from `first` up to the next range's share a verdict.
struct Range {
    uint32_t first;
    const Verdict* verdict;
};

Program operator+(Program left, const Program& right) {
    left.insert(left.end(), right.begin(), right.end());
    return left;
}

Program statement(uint16_t code, size_t operand) {
    return {{code, 0, 0, static_cast<uint32_t>(operand)}};
}

Program load(size_t offset) {
    return statement(BPF_LD | BPF_W | BPF_ABS, offset);
}

Program answer(Action action) {
    return statement(BPF_RET | BPF_K, action);
}

// Runs `body` if the comparison comes out as `wanted`, and steps over it otherwise. The only place
// that computes a jump.
Program when(uint16_t comparison, uint32_t operand, bool wanted, const Program& body) {
    const auto jump = [&](size_t if_wanted, size_t if_not) {
        return Program{{static_cast<uint16_t>(BPF_JMP | comparison | BPF_K),
                        static_cast<uint8_t>(wanted ? if_wanted : if_not),
                        static_cast<uint8_t>(wanted ? if_not : if_wanted), operand}};
    };
    if (body.size() <= UINT8_MAX) return jump(0, body.size()) + body;
    return jump(1, 0) + statement(BPF_JMP | BPF_JA, body.size()) + body;
}

Program guarded(std::span<const Test> tests, Action action) {
    if (tests.empty()) return answer(action);
    const Test& test = tests.front();
    // Both architectures are little-endian.
    Program word = load(offsetof(seccomp_data, args) + sizeof(uint64_t) * test.argument +
                        (test.high_half ? sizeof(uint32_t) : 0));
    if (test.mask != UINT32_MAX) word = word + statement(BPF_ALU | BPF_AND | BPF_K, test.mask);
    return word + when(BPF_JEQ, test.value, test.equal, guarded(tests.subspan(1), action));
}

Program decide(const Verdict& verdict) {
    Program program;
    for (const Case& each : verdict.cases) program = std::move(program) + guarded(each.all_of, each.action);
    return std::move(program) + answer(verdict.otherwise);
}

Program search(std::span<const Range> ranges) {
    if (ranges.size() == 1) return decide(*ranges.front().verdict);
    const size_t middle = ranges.size() / 2;
    return when(BPF_JGE, ranges[middle].first, false, search(ranges.first(middle))) +
           search(ranges.subspan(middle));
}

}  // namespace

Program compile(const std::vector<Verdict>& by_number, Architecture architecture) {
    std::vector<Range> ranges;
    for (uint32_t number = 0; number < by_number.size(); ++number) {
        if (ranges.empty() || *ranges.back().verdict != by_number[number]) {
            ranges.push_back({number, &by_number[number]});
        }
    }
    const bool is_x86 = architecture == Architecture::x86_64;
    const Program kill = answer(SECCOMP_RET_KILL_PROCESS);
    Program program = load(offsetof(seccomp_data, arch)) +
                      when(BPF_JEQ, is_x86 ? AUDIT_ARCH_X86_64 : AUDIT_ARCH_AARCH64, false, kill) +
                      load(offsetof(seccomp_data, nr));
    // A tracer cancels a call by making its number -1, which is no x32 call.
    if (is_x86) program = program + when(BPF_JSET, x32_bit, true, when(BPF_JEQ, UINT32_MAX, false, kill));
    return program + search(ranges);
}

}  // namespace cordon::helper::seccomp
