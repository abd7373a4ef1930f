"""Ctrl-C, fork and exit, each with requests in flight that would take a minute."""

import signal

import pytest
from conftest import URL, finish, start_python, until

import surefetch


@pytest.mark.parametrize(
    "call",
    [
        "with surefetch.Client() as client: client.fetch(URL)",
        "list(surefetch.Client(job='job').fetch_all([URL]))",
        "asyncio.run(surefetch.AsyncClient().fetch(URL))",
        "surefetch.zenrows.ZenRowsClient('key').get(URL)",
    ],
)
def test_ctrl_c_does_not_wait_for_the_answer(start_sandbox, call):
    sandbox = start_sandbox(latency="600s")
    program = start_python(f"import asyncio, surefetch\nURL = {URL!r}\n{call}")
    until(lambda: sandbox.bill()["requests"])
    program.send_signal(signal.SIGINT)
    assert finish(program, -signal.SIGINT)[1].endswith("KeyboardInterrupt\n")


def test_ctrl_c_leaves_a_job_at_once_and_its_pages_in_flight_are_still_stored(start_sandbox):
    sandbox = start_sandbox(latency="2s")
    program = start_python(f"import surefetch\nsurefetch.run([f'{URL}{{n}}' for n in range(500)], job='job')")
    until(lambda: sandbox.bill()["requests"])
    program.send_signal(signal.SIGINT)
    complained = finish(program, -signal.SIGINT)[1]
    assert complained.index("KeyboardInterrupt") < complained.index("Waiting for the pages in flight")
    outcomes = surefetch.Job("job").report()["outcomes"]
    assert (outcomes["ok"], outcomes["unconfirmed"]) == (sandbox.bill()["credits"], 0)


def test_exit_with_calls_in_flight_is_clean_and_the_job_has_them(start_sandbox):
    sandbox = start_sandbox(latency="600s")
    program = f"""
import pathlib, surefetch, threading, time
client = surefetch.Client(job="job")
for n in range(3):
    threading.Thread(target=client.fetch, args=[f"{URL}{{n}}"], daemon=True).start()
while not pathlib.Path("go").exists():
    time.sleep(0.01)
"""
    program = start_python(program)
    until(lambda: sandbox.bill()["requests"] == 3)
    open("go", "w").close()
    assert finish(program)[1] == ""
    assert surefetch.Job("job").report()["outcomes"]["unconfirmed"] == 3


def test_a_child_makes_its_own_client_and_is_refused_its_parents(start_sandbox):
    start_sandbox(latency="50ms")
    program = f"""
import os, surefetch, threading
inherited = surefetch.Client(job="job")
surefetch.run(["{URL}"], job="before", select="price=.price")
flying = threading.Thread(target=inherited.fetch, args=["{URL}1"])
flying.start()
if os.fork() == 0:
    try:
        inherited.fetch("{URL}2")
    except surefetch.RequestError as error:
        print(error.code)
    del inherited
    print(surefetch.Client().fetch("{URL}3").status)
    print(len(list(surefetch.run(["{URL}4"], job="after", select="price=.price").records())))
else:
    print(os.wait()[1])
    flying.join()
    print(inherited.fetch("{URL}5").status)
"""
    assert finish(start_python(program))[0].split() == ["FORKED", "200", "1", "0", "200"]
    assert surefetch.Job("job").report()["outcomes"]["ok"] == 2
