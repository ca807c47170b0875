"""Functions that the tests of `Job` run in a child process."""

import os
import time


def report_pid_and_sleep(report):
    report(os.getpid())
    time.sleep(60)


def exit_process(report):
    os._exit(1)


def execute_code(code, report):
    exec(code)
