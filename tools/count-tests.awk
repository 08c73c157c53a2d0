# Adds up Catch2's, pytest's and the fuzzer's closing lines. A skipped test counts as failed, and so does a
# runner that failed without saying which test.
function count(pattern) {
    return match($0, "[0-9]+ " pattern) ? substr($0, RSTART, RLENGTH) + 0 : 0
}
/^All tests passed/ { passed += count("test case") }
/ edges, no finding$/ { passed++ }
/^test cases:/ || /^[0-9]+ (passed|failed|skipped|error).* in [0-9.]+s/ {
    passed += count("passed")
    failed += count("failed") + count("skipped") + count("error")
}
END {
    if (failed == 0 && (status != 0 || passed == 0)) failed = 1
    printf "%d passed, %d failed\n", passed, failed
    exit failed > 0
}
