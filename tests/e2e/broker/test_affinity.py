"""The broker keeps a caller on its own CPU while it hands over a descriptor."""

import os

import pytest


@pytest.mark.also_with_landlock
def test_no_thread_sees_its_cpus_change(user):
    assert user.python("""
        import threading
        def make_files(name):
            for number in range(300):
                with open(f"{name}{number}", "x"):
                    seen.add(frozenset(os.sched_getaffinity(0)))
        def watch():
            while not done:
                seen.add(frozenset(os.sched_getaffinity(os.getpid())))
        seen, done = set(), False
        make_files("alone")
        threads = [threading.Thread(target=make_files, args=["worker"]), threading.Thread(target=watch)]
        for each in threads:
            each.start()
        os.sys.setswitchinterval(1e-5)
        make_files("first")
        done = True
        for each in threads:
            each.join()
        print([sorted(each) for each in seen])
    """) == str([sorted(os.sched_getaffinity(0))])
