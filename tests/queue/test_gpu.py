"""Commands and a task client on one real GPU."""

import signal
import sys

import pytest
from lab import ENDLESS, FILL, Gate, eventually

# It holds 256 MiB of the GPU that it was given, while it runs its arguments.
USE_GPU = """
import ctypes, os, subprocess, sys
cuda = ctypes.CDLL("libcuda.so.1")
count, context, memory = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_uint64()
assert cuda.cuInit(0) == 0 and cuda.cuDeviceGetCount(ctypes.byref(count)) == 0
assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0
assert cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(256 << 20)) == 0
print(count.value, os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
subprocess.run(sys.argv[1:], check=True)
"""


def test_two_commands_take_turns_beside_a_client(lab):
    lab.start(devices="cuda:0", device_memory="10G")
    me, gates = lab.me, [Gate(lab), Gate(lab)]
    (device,) = me.json("status")["devices"]
    me.write(FILL)

    def client_works():
        report = me.json("run", "job.yaml")
        assert (report["device"], report["values"]) == ("cuda:0", {"x": [7, 7, 7]})

    steady = me.start("run", me.write(ENDLESS, "endless.yaml"))
    eventually(lambda: steady.pid in me.clients())
    jobs = [
        me.detach([sys.executable, "-Sc", USE_GPU, *gate.command], memory="6G") for gate in gates
    ]
    for job, gate in zip(jobs, gates, strict=True):
        assert eventually(lambda job=job: me("logs", job).stdout) == f"1 {device['uuid']}\n"
        client_works()
        if job == jobs[0]:
            assert "waiting for memory" in me.show(jobs[1])["reason"]
            assert me.json("wait", me.submit(FILL))["device"] == "cuda:0"
            print(me("status").stdout)
        gate.open()
        me("wait", job)
    assert steady.poll() is None
    steady.send_signal(signal.SIGINT)
    me.finish(steady, 130)


def test_a_queued_job_s_fault_spares_the_others(lab):
    lab.start(devices="cuda:0", device_memory="10G")
    me = lab.me
    other = me.submit(ENDLESS)
    eventually(me.clients)
    wild = {"map": "*(volatile int *)8 = x;", "over": [1], "rw": "x"}
    me("wait", me.submit({"buffers": {"x": {"type": "i32"}}, "tasks": [wild]}), status=1)
    me("wait", me.submit(FILL))
    assert me.state(other) == "RUNNING"


def test_a_program_runs_within_an_exclusive_command(lab):
    lab.start(devices="cuda:0", device_memory="10G")
    named = FILL | {"buffers": {"x": {"shared": "x", "type": "i32", "shape": [3]}}}
    for job in FILL, named:
        result = lab.me("exec", "--exclusive", lab.command, "run", lab.me.write(job))
        assert result.stdout == "x = [7, 7, 7]\n" and "on cuda:0" in result.stderr


def test_status_shows_what_a_command_really_uses(lab):
    lab.start(devices="cuda:0", device_memory="10G")
    me, gate = lab.me, Gate(lab)
    job = me.detach([sys.executable, "-Sc", USE_GPU, *gate.command], memory="6G")
    eventually(lambda: me("logs", job).stdout)
    status = me.json("status")
    assert status["nvml_error"] is None
    if any(process["uid"] is None for process in status["processes"]):
        pytest.skip("NVML gives the process ids of another namespace")
    eventually(lambda: 256 << 20 <= me.json("status")["queue"][0]["memory_used"] < 2 << 30)
    gate.open()
    me("wait", job)
