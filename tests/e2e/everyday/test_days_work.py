"""Longer work under the default policy, as a user on each backend: nothing fails, and cordon is silent."""

import pytest
from conftest import EACH_BACKEND, label
from machine import NEW_REPOSITORY, make_wheel

SOURCES = {
    "m.c": '#include <stdio.h>\nint main() { puts("ok"); }',
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(m C)\nadd_executable(m m.c)\n"
                      "enable_testing()\nadd_test(m m)\ninstall(TARGETS m)",
    "pool.py": "import concurrent.futures as futures, multiprocessing, w\n"
               "if __name__ == '__main__':\n"
               "    with futures.ProcessPoolExecutor(2, multiprocessing.get_context('spawn')) as pool:\n"
               "        print(*pool.map(str, ['ok']))",
}
WORK = {
    "cmake": "{ cmake -G Ninja -B out; cmake --build out; ctest --test-dir out; cmake --install out --prefix p; }"
             "> log; p/bin/m",
    "venv": "python3 -m venv --without-pip --system-site-packages v; . v/bin/activate;"
            "python -m pip install -q --no-index w-1-*.whl; test -e v/lib/*/site-packages/w.py; python pool.py",
    "git": "git switch -qc topic; echo topic > a; git commit -qam topic; echo b > b; git add b;"
           "git commit -q --fixup @; git switch -q main; echo main > a; git commit -qam main; git switch -q topic;"
           "git stash -qu;"
           "GIT_SEQUENCE_EDITOR=: git rebase -qi --autosquash --exec 'test -s b' main > /dev/null || echo ok > a;"
           "git add a; GIT_EDITOR=: git rebase --continue > /dev/null; git stash pop > /dev/null; test -e m.c;"
           "test $(git rev-list --count @) = 3; git show @:a",
    "sqlite": "sqlite3 db 'pragma journal_mode = wal; create table t (a)' > /dev/null;"
              "for n in 1 2 3; do sqlite3 -cmd '.timeout 60000' db 'insert into t values (1)' & done; wait;"
              "sqlite3 db 'vacuum' '.backup copy'; test $(sqlite3 copy 'select sum(a) from t') = 3;"
              "sqlite3 copy 'pragma integrity_check'",
    "vi in tmux": "tmux new -d 'vi a; tmux wait -S done; sleep 300';"
                  "until tmux capture-pane -p | grep -q '^~'; do :; done;"
                  "tmux send ccok Escape :wq Enter; tmux wait done; tmux kill-server; cat a",
}


@pytest.mark.parametrize("slow_box", EACH_BACKEND, ids=label, indirect=True)
@pytest.mark.parametrize("work", WORK)
def test_it_needs_no_flag(slow_box, work):
    slow_box.host(NEW_REPOSITORY)
    for name, text in SOURCES.items():
        slow_box.put(name, text)
    make_wheel(slow_box.work)
    done = slow_box.sh(f"set -e; {WORK[work]}", "--timeout=3m", "--env=SHELL=/bin/sh")
    assert (done.returncode, done.stdout) == (0, "ok\n") and "cordon:" not in done.stderr, done
