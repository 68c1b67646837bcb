"""Drivers and GPUs of other kinds: the real daemon and worker, over the mocks of tests/driver/."""

import contextlib
import fcntl
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from conftest import Command, serving

BINARIES = Path(os.environ["GPUTASK_TEST_BINARIES"])
# The libraries of CUDA 12.4, which `./dev cuda12` installs.
CUDA_12 = os.environ.get("GPUTASK_TEST_CUDA_12", "")
PTX_VERSION = re.search(r"\.version (\d+)\.(\d+)", (BINARIES / "binary.ptx").read_text())
TOOLKIT = f"{int(PTX_VERSION[1]) + 4}.{PTX_VERSION[2]}"
BAD_INPUT, UNAVAILABLE = 65, 69

PTX = """
.version 8.4
.target sm_70
.address_size 64
.visible .entry nothing() { ret; }
"""
SOURCE = 'extern "C" __global__ void nothing() {}'
PRODUCT = {
    "buffers": {name: {"type": "f32", "shape": [2, 2]} for name in "abc"},
    "tasks": [{"call": "gemm", "a": "a", "b": "b", "c": "c"}],
}

needs_cuda_12 = pytest.mark.skipif(not CUDA_12, reason="./dev cuda12 runs it")


def uuid_of(number):
    return "-".join(str(number + 1) * length for length in (8, 4, 4, 4, 12))


def launch(gputask, name="kernel.ptx", code=PTX):
    module = gputask.write(code, name)
    return {"modules": {"m": module}, "tasks": [{"kernel": "m.nothing", "threads": 1}]}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Starts a daemon that is told no device, and gives the command. The libraries named in `lacks`
    are replaced by empty files."""
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    libraries, readings = tmp_path / "lib", tmp_path / "gpus"
    libraries.mkdir()
    readings.mkdir()

    def start(driver=TOOLKIT, gpus="90", lacks=(), device=None, **env):
        kind = "ANCIENT" if driver == "11.4" else "STAND_IN"
        (libraries / "libcuda.so.1").symlink_to(os.environ[f"GPUTASK_TEST_{kind}_DRIVER"])
        (libraries / "libnvidia-ml.so.1").symlink_to(os.environ["GPUTASK_TEST_NVML"])
        for name in lacks:
            (libraries / name).touch()
        for number, gpu in enumerate(gpus.split(",")):
            prefix = "MIG" if "mig" in gpu else "GPU"
            (readings / f"{prefix}-{uuid_of(number)}").write_text(str(8 << 30))
        path = [str(libraries), CUDA_12, os.environ.get("LD_LIBRARY_PATH")]
        env |= {
            "LD_LIBRARY_PATH": ":".join(filter(None, path)),
            "GPUTASK_TEST_DRIVER": driver,
            "GPUTASK_TEST_CUDA_GPUS": gpus,
            "GPUTASK_TEST_GPUS": str(readings),
        }
        return Command(tmp_path, daemons.enter_context(serving(device=device, **env)))

    with contextlib.ExitStack() as daemons:
        yield start


def device_that_runs(gputask, job, *flags):
    gputask.run(job, *flags)
    (worker,) = json.loads(gputask("status", "--json").stdout)["workers"]
    return worker["device"]


def visible_to_a_command(gputask, *flags):
    words = ["exec", "--memory", "1M", *flags, "--", "printenv", "CUDA_VISIBLE_DEVICES"]
    return gputask(*words).stdout.strip()


@pytest.mark.parametrize("driver", ["12.4", "12.8", "13.0"])
@pytest.mark.parametrize("gpu", ["70", "90"])
def test_the_gpu_is_used_with_any_driver_from_cuda_12_4(machine, driver, gpu):
    gputask = machine(driver, gpu)
    assert device_that_runs(gputask, launch(gputask)) == "cuda:0"
    assert visible_to_a_command(gputask) == f"GPU-{uuid_of(0)}"


@pytest.mark.skipif(TOOLKIT.startswith("12."), reason="it needs the binaries of a newer toolkit")
@pytest.mark.parametrize("name", ["binary.cubin", "binary.fatbin", "binary.ptx"])
def test_a_module_that_is_newer_than_the_driver_is_refused(machine, name):
    gputask = machine("12.4")
    job = launch(gputask, name, (BINARIES / name).read_bytes())
    assert "the module does not load" in gputask.error(job, status=BAD_INPUT)


def test_an_nvrtc_that_the_driver_cannot_use_is_passed_over(machine):
    gputask = machine("12.4", lacks=["libnvrtc.so.12"])
    message = gputask.error(launch(gputask, "kernel.cu", SOURCE), status=BAD_INPUT)
    assert "a driver for CUDA 12.4: install the newest CUDA 12 Toolkit" in message
    assert "libnvrtc.so.12" in message


@needs_cuda_12
@pytest.mark.parametrize(
    ("driver", "gpu", "lacks"),
    [("12.4", "90", []), ("13.0", "70", []), ("13.0", "90", ["libnvrtc.so.13"])],
)
def test_source_runs_with_nvrtc_12(machine, driver, gpu, lacks):
    gputask = machine(driver, gpu, lacks)
    assert device_that_runs(gputask, launch(gputask, "kernel.cu", SOURCE)) == "cuda:0"


@needs_cuda_12
def test_a_gpu_may_be_too_new_to_work_with_nvrtc_12(machine):
    gputask = machine("13.0", "120", ["libnvrtc.so.13"])
    message = gputask.error(launch(gputask, "kernel.cu", SOURCE), status=BAD_INPUT)
    assert "install the newest CUDA 13 Toolkit" in message
    assert "NVRTC 12.4 is too old for this GPU" in message


@pytest.mark.parametrize(
    ("driver", "gpu", "tried"),
    [("12.4", "90", ["12"]), ("13.0", "90", ["13", "12"]), ("13.0", "70", ["12"])],
)
def test_cublas_is_chosen_by_the_driver_and_the_gpu(machine, driver, gpu, tried):
    gputask = machine(driver, gpu, ["libcublas.so.12", "libcublas.so.13"])
    message = gputask.error(PRODUCT, status=BAD_INPUT)
    assert f"install them from a CUDA {tried[0]} Toolkit" in message
    assert re.findall(r"libcublas\.so\.(\d+)", message) == tried


UNUSABLE = [
    ("12.2", "90", "it supports CUDA 12.2, and tasks need CUDA 12.4; install driver 550"),
    ("11.4", "90", "it supports CUDA 11.4, and tasks need CUDA 12.4; install driver 550"),
    ("12.4", "61", "compute capability 6.1, and tasks need 7.0"),
    ("12.4", "90 wsl", "WSL2"),
    ("12.4", "90 prohibited", "compute mode is 'prohibited'"),
]


@pytest.mark.parametrize(("driver", "gpu", "cause"), UNUSABLE)
def test_a_gpu_that_cannot_run_tasks_says_why_and_still_serves_commands(
    machine, driver, gpu, cause
):
    gputask = machine(driver, gpu)
    assert cause in gputask.error(launch(gputask), status=UNAVAILABLE)
    assert cause in gputask("doctor", status=1).stdout
    assert visible_to_a_command(gputask) == f"GPU-{uuid_of(0)}"


def test_tasks_avoid_a_gpu_that_cannot_run_them(machine):
    gputask = machine(gpus="61,90")
    assert device_that_runs(gputask, launch(gputask)) == "cuda:1"
    job = gputask("submit", "job.yaml").stdout.strip()
    gputask("wait", job)
    assert json.loads(gputask("show", job, "--json").stdout)["devices"] == ["cuda:1"]
    assert (
        "too old" in gputask("submit", "job.yaml", "--device", "cuda:0", status=UNAVAILABLE).stderr
    )


def test_a_driver_that_does_not_start_is_an_error_unless_the_host_is_asked_for(machine):
    gputask = machine(GPUTASK_TEST_CUDA_INIT="803")
    cause = "a GPU that cannot be used: cannot start CUDA: the mock's refusal (error 803)"
    job = launch(gputask, "kernel.cu", SOURCE)
    assert device_that_runs(gputask, job, "--device", "host") == "host"
    assert visible_to_a_command(gputask, "--device", "host") == ""
    for words in ["run", "job.yaml"], ["submit", "job.yaml"], ["exec", "--memory", "1M", "true"]:
        assert cause in gputask(*words, status=UNAVAILABLE).stderr
    assert cause in gputask("doctor", status=1).stdout


@pytest.mark.parametrize("hidden", ["", "-1"])
def test_gpus_that_are_hidden_on_purpose_are_no_error(machine, hidden):
    gputask = machine(GPUTASK_TEST_CUDA_INIT="803", CUDA_VISIBLE_DEVICES=hidden)
    assert visible_to_a_command(gputask) == ""


@pytest.mark.parametrize("has_file", [False, True])
def test_cuda_may_find_no_gpu_only_if_the_machine_has_none(machine, tmp_path, has_file):
    """The GPUs are listed with a /dev of their own."""
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        pytest.skip("it needs a mount namespace")
    inner = f'mount -t tmpfs none /dev {"&& touch /dev/nvidia3" * has_file} && exec "$@"'
    worker = tmp_path / "worker"
    real = os.environ["GPUTASK_WORKER"]
    worker.write_text(
        f'#!/bin/sh\n[ $1 = --list ] || exec {real} "$@"\n'
        f"exec unshare --mount sh -c '{inner}' sh {real} \"$@\"\n"
    )
    worker.chmod(0o755)
    gputask = machine(GPUTASK_TEST_CUDA_INIT="100", GPUTASK_WORKER=str(worker))
    done = gputask("exec", "--memory", "1M", "true", status=UNAVAILABLE if has_file else 0)
    assert ("a GPU that cannot be used" in done.stderr) == has_file


def test_a_mig_instance_goes_by_its_own_name(machine):
    name = f"MIG-{uuid_of(0)}"
    gputask = machine(gpus="90 mig", device=name)
    assert device_that_runs(gputask, launch(gputask), "--device", name) == "cuda:0"
    assert visible_to_a_command(gputask) == name
    assert json.loads(gputask("status", "--json").stdout)["nvml_error"] is None


def test_exclusive_process_mode_is_named_when_another_process_has_the_gpu(machine, tmp_path):
    gputask = machine(gpus="90 exclusive")
    context = os.open(tmp_path / "gpus", os.O_RDONLY)
    fcntl.flock(context, fcntl.LOCK_EX)
    assert "exclusive-process mode" in gputask.error(launch(gputask), status=UNAVAILABLE)
    assert "cuda:0 is in exclusive-process mode" in gputask("doctor", status=1).stdout
    os.close(context)
    gputask.run(launch(gputask))
    message = gputask.error(launch(gputask), "--isolated", status=UNAVAILABLE)
    assert "exclusive-process mode" in message


def test_queued_jobs_take_turns_in_exclusive_process_mode(machine):
    """As a context of the mock does, each command fails unless it gets the lock at once."""
    gputask = machine(gpus="90 exclusive")
    gputask.run(launch(gputask))
    command = ["exec", "--memory", "1M", "--detach", "--", "flock", "-n", "gpus", "sleep", "0.1"]
    jobs = [gputask(*words).stdout.strip() for words in [command, ["submit", "job.yaml"]] * 2]
    for job in jobs:
        gputask("wait", job)
