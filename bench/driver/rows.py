"""What is measured, against what, and the ratios that it must and should reach."""

from dataclasses import dataclass, field, replace

SHAPES = ("chain", "chains", "stencil", "butterfly", "all-to-all", "random")
GIBIBYTE_OF_WORDS = 2**27
MATRIX_ROWS = 32768
# As many hardware queues as a process may have, where the driver would use 8.
ALL_QUEUES = {"CUDA_DEVICE_MAX_CONNECTIONS": "32"}


@dataclass(frozen=True)
class Work:
    """The command line of a measure. The trial numbers take over on the host device."""

    measure: str
    numbers: dict[str, int] = field(default_factory=dict)
    trial: dict[str, int] = field(default_factory=dict)
    shapes: tuple[str, ...] = ("chain",)


@dataclass(frozen=True)
class Side:
    label: str
    program: str
    variant: str = ""
    numbers: dict[str, int] = field(default_factory=dict)  # In place of the work's.
    environment: dict[str, str] = field(default_factory=dict)
    kernels: str = "kernels"
    mps: bool = False


OURS = Side("gputask", "ours")
PYTHON = Side("gputask", "python")
CUPY = Side("CuPy", "python", "cupy")
BARE = Side("driver API", "bare")
MPS = Side("MPS", "bare", mps=True)
CUDASTF = tuple(
    Side(f"CUDASTF {end}", "cudastf", end, environment=ALL_QUEUES) for end in ("stream", "graph")
)
GRAPHS = tuple(
    Side(f"{variant}, {queues} queues", "bare", variant, environment=environment)
    for variant in ("edges", "joins")
    for queues, environment in ((8, {}), (32, ALL_QUEUES))
)


@dataclass(frozen=True)
class Target:
    """In each case the fastest peer counts. The row's ratio is that of its worst case."""

    name: str
    must: float
    aim: float
    against: str


@dataclass(frozen=True)
class Row(Target):
    """A row of tasks, with the programs that measure it."""

    work: Work
    peers: tuple[Side, ...]
    ours: Side = OURS
    summed: bool = False  # The cases are parts of one job, whose whole time counts.
    shown: tuple[Side, ...] = ()  # Measured beside the peers, but not counted.
    memory: bool = False  # The sides also report the device memory that they take.
    unserved: bool = False  # Our side finds no daemon, and starts its own.


def crowd(batch: int) -> Work:
    numbers = {"clients": 12, "batch": batch, "size": 2000}
    return Work("clients", numbers, {"clients": 3, "size": 60}, ("slow-chain",))


FRESH = Work("fresh", {"size": 30720}, {"size": 320}, SHAPES)
AGAIN = Work("again", {"size": 4096}, {"size": 128}, SHAPES)
COPY = Work("copy", {"size": GIBIBYTE_OF_WORDS}, {"size": 100_000})

ROWS = (
    Row("fresh", 3, 8, "CUDASTF", FRESH, CUDASTF),
    Row("fresh-bare", 4.5, 10, "a cuLaunchKernel loop", replace(FRESH, shapes=("chain",)), (BARE,)),
    Row("again", 4, 12, "CUDASTF", AGAIN, CUDASTF),
    Row("plan", 0.9, 2, "a CUDA graph built by hand", replace(AGAIN, measure="plan"), GRAPHS),
    Row(
        "overlap",
        1.2,
        2.5,
        "CUDASTF",
        Work("fresh", {"size": 10240}, {"size": 64}, ("slow-chains",)),
        CUDASTF,
    ),
    Row(
        "round-trip",
        0.75,
        2,
        "launch and synchronize",
        Work("clients", {"clients": 1, "batch": 1, "size": 2000}, {"size": 20}),
        (BARE,),
    ),
    Row("cold", 90, 200, "a new CUDA process", Work("cold"), (BARE,)),
    Row("no-daemon", 0.7, 1, "a new CUDA process", Work("cold"), (BARE,), unserved=True),
    Row(
        "clients",
        25,
        45,
        "12 CUDA processes",
        crowd(batch=1),
        # They take turns on the GPU, so that the full count would take seconds.
        (replace(BARE, numbers={"size": 100}),),
    ),
    Row("clients-mps", 0.85, 1.2, "12 processes under MPS", crowd(batch=1), (MPS,)),
    Row("clients-batched", 0.95, 1.2, "12 processes under MPS", crowd(batch=50), (MPS,)),
    Row(
        "urgent",
        0.9,
        1,
        "a high-priority stream",
        Work("urgent", {"size": 200}, {"size": 2}),
        (BARE,),
    ),
    Row(
        "copy",
        0.95,
        1,
        "cuMemcpy, pinned memory",
        COPY,
        (replace(BARE, variant="pinned"),),
        ours=replace(OURS, variant="acquired"),
        summed=True,
    ),
    Row("copy-plain", 1.5, 3, "cuMemcpy, ordinary memory", COPY, (BARE,), summed=True),
    Row(
        "map",
        0.95,
        1,
        "cuBLAS",
        Work("map", {"size": GIBIBYTE_OF_WORDS}, {"size": 10_003}),
        (Side("cuBLAS", "libraries"),),
        summed=True,
    ),
    Row(
        "loop",
        1.3,
        5,
        "a conditional graph built by hand",
        Work("loop", {"size": 10_000}, {"size": 100}),
        (
            Side("one kernel a pass", "bare", "fused", kernels="conditional"),
            Side("two kernels a pass", "bare", kernels="conditional"),
        ),
    ),
    Row(
        "cholesky",
        1,
        1.15,
        "cusolverDnXpotrf",
        Work("cholesky", {"size": MATRIX_ROWS, "tile": 2048}, {"size": 128, "tile": 32}),
        (Side("cuSOLVER", "libraries", numbers={"tile": MATRIX_ROWS}),),
        shown=(replace(CUDASTF[0], numbers={"tile": 4096}),),
    ),
    Row(
        "python-launch",
        3,
        8,
        "CuPy's RawKernel",
        Work("launches", {"size": 30_000}, {"size": 300}),
        (CUPY,),
        ours=PYTHON,
    ),
    Row(
        "python-pool",
        45,
        100,
        "16 CuPy processes",
        Work("pool", {"clients": 16, "size": 16}, {"clients": 2, "size": 2, "host": 1}),
        (CUPY,),
        ours=PYTHON,
        memory=True,
    ),
)

# bench/programs/catalog.py has the programs of these rows.
LIBRARIES = "CuPy, PyTorch or JAX"
PROGRAM_ROWS = (
    Target("solver-small", 3.5, 6, LIBRARIES),
    Target("solver-large", 0.97, 1.3, LIBRARIES),
    Target("stencil-small", 4, 10, LIBRARIES),
    Target("stencil-large", 0.97, 2, LIBRARIES),
    Target("formula-small", 1.5, 3, LIBRARIES),
    Target("formula-large", 0.95, 1.25, LIBRARIES),
    Target("axis", 0.95, 1.2, LIBRARIES),
    Target("scatter", 2, 4, LIBRARIES),
    Target("transpose", 2, 2.8, LIBRARIES),
    Target("request", 1.3, 3, LIBRARIES),
    Target("compile", 2, 4, LIBRARIES),
)
TARGETS = {row.name: row for row in (*ROWS, *PROGRAM_ROWS)}
