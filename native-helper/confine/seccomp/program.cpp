#include "native-helper/confine/seccomp/program.hpp"

#include <linux/audit.h>
#include <linux/seccomp.h>

#include <cstddef>
#include <ranges>
#include <span>

namespace cordon::helper::seccomp {
namespace {

constexpr uint32_t x32_bit = 0x40000000;

// Numbers from `first` up to the next range's share a verdict.
struct Range {
    uint32_t first;
    const Verdict* verdict;
};

// Writes a program from its end, so that every target is known. The kernel's time to install one grows with
// its length, so answers are shared.
class Assembler {
public:
    using Label = size_t;  // how many instructions follow

    Label answer(Action action) {
        for (const Label each : std::views::reverse(answers_)) {
            if (backwards_[each].k == action && steps_to(each) < longest_jump) return each;
        }
        return answers_.emplace_back(add({BPF_RET | BPF_K, 0, 0, action}));
    }

    Label load(size_t offset, Label next) { return step(BPF_LD | BPF_W | BPF_ABS, offset, next); }
    Label mask(uint32_t bits, Label next) { return step(BPF_ALU | BPF_AND | BPF_K, bits, next); }

    Label branch(uint16_t comparison, uint32_t operand, Label if_so, Label if_not) {
        // One short of the limit, as the other's detour may come between.
        if (steps_to(if_so) >= longest_jump) if_so = jump(if_so);
        if (steps_to(if_not) > longest_jump) if_not = jump(if_not);
        return add({static_cast<uint16_t>(BPF_JMP | comparison | BPF_K),
                    static_cast<uint8_t>(steps_to(if_so)), static_cast<uint8_t>(steps_to(if_not)), operand});
    }

    // It starts at what was written last.
    Program finish() const { return {backwards_.rbegin(), backwards_.rend()}; }

private:
    static constexpr size_t longest_jump = UINT8_MAX;

    // From the instruction that is written next.
    size_t steps_to(Label target) const { return backwards_.size() - 1 - target; }

    Label add(sock_filter instruction) {
        backwards_.push_back(instruction);
        return backwards_.size() - 1;
    }

    Label jump(Label target) {
        return add({BPF_JMP | BPF_JA, 0, 0, static_cast<uint32_t>(steps_to(target))});
    }

    Label step(uint16_t code, size_t operand, Label next) {
        if (steps_to(next) > 0) jump(next);
        return add({code, 0, 0, static_cast<uint32_t>(operand)});
    }

    Program backwards_;
    std::vector<Label> answers_;
};

using Label = Assembler::Label;

Label check(Assembler& out, const Test& test, Label if_held, Label if_not) {
    Label next =
        out.branch(BPF_JEQ, test.value, test.equal ? if_held : if_not, test.equal ? if_not : if_held);
    if (test.mask != UINT32_MAX) next = out.mask(test.mask, next);
    // Both architectures are little-endian.
    return out.load(offsetof(seccomp_data, args) + (sizeof(uint64_t) * test.argument) +
                        (test.high_half ? sizeof(uint32_t) : 0),
                    next);
}

Label decide(Assembler& out, const Verdict& verdict) {
    Label rest = out.answer(verdict.otherwise);
    for (const Case& each : std::views::reverse(verdict.cases)) {
        Label held = out.answer(each.action);
        for (const Test& test : std::views::reverse(each.all_of)) held = check(out, test, held, rest);
        rest = held;
    }
    return rest;
}

Label search(Assembler& out, std::span<const Range> ranges) {
    if (ranges.size() == 1) return decide(out, *ranges.front().verdict);
    const size_t middle = ranges.size() / 2;
    const Label higher = search(out, ranges.subspan(middle));
    const Label lower = search(out, ranges.first(middle));
    return out.branch(BPF_JGE, ranges[middle].first, higher, lower);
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
    Assembler out;
    Label next = search(out, ranges);
    const Label kill = out.answer(SECCOMP_RET_KILL_PROCESS);
    // A tracer cancels a call by making its number -1, which is no x32 call.
    if (is_x86) next = out.branch(BPF_JSET, x32_bit, out.branch(BPF_JEQ, UINT32_MAX, next, kill), next);
    next = out.load(offsetof(seccomp_data, nr), next);
    next = out.branch(BPF_JEQ, is_x86 ? AUDIT_ARCH_X86_64 : AUDIT_ARCH_AARCH64, next, kill);
    out.load(offsetof(seccomp_data, arch), next);
    return out.finish();
}

}  // namespace cordon::helper::seccomp
