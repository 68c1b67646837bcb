"""The programs of each row, with their sizes and types."""

from formulas import Distance, Loss, Rosenbrock
from numpy import float32, float64
from one_map import NewLine, NewSum, NewWave, Root, Square, Triple
from program import Program
from reductions import ColumnMaxima, ColumnSums, Histogram, RowMaxima, RowSums, SumsByLabel
from solvers import ConjugateGradients, Jacobi, SteepestDescent
from stencils import Advection, Heat, Poisson
from transposes import ScaledTranspose, Transpose

CATALOG: dict[str, list[Program]] = {
    "solver-small": [
        Jacobi((127, 129), float32),
        ConjugateGradients((64, 64), float64),
        ConjugateGradients((256, 256), float32),
        SteepestDescent((255, 253), float64),
    ],
    "solver-large": [
        Jacobi((2047, 2049), float32),
        ConjugateGradients((2048, 2048), float64),
        SteepestDescent((2048, 2048), float32),
    ],
    "stencil-small": [
        Heat((512, 512), float32),
        Advection((127, 131), float32),
        Poisson((255, 257), float64),
    ],
    "stencil-large": [
        Heat((8192, 8192), float32),
        Advection((8191, 8193), float64),
        Poisson((8193, 8191), float32),
    ],
    "formula-small": [
        Distance((10_000,), float32),
        Loss((10_007,), float64),
        Loss((1_000_003,), float32),
        Rosenbrock((1_000_000,), float64),
    ],
    "formula-large": [
        Distance((2**26,), float32),
        Loss((2**26 - 3,), float32),
        Rosenbrock((2**26 + 1,), float64),
    ],
    "axis": [
        RowSums((8192, 8192), float32),
        ColumnMaxima((8191, 8193), float64),
        RowMaxima((1_000_003, 67), float32),
        ColumnSums((1_000_003, 64), float32),
        RowSums((61, 1_000_003), float64),
        ColumnSums((64, 2**20), float32),
    ],
    "scatter": [
        Histogram((2**26,), float32, bins=256),
        Histogram((2**25 + 1,), float64, bins=4096),
        SumsByLabel((2**25 - 1,), float64, bins=16),
        SumsByLabel((2**26 - 3,), float32, bins=1000),
    ],
    "transpose": [
        Transpose((8192, 8192), float32),
        Transpose((8191, 8193), float64),
        ScaledTranspose((4099, 16381), float32),
    ],
    "request": [
        Triple((1024,), float32),
        Root((2**17 - 1,), float64),
        Square((2**24,), float32),
    ],
    "compile": [
        NewLine((1000,), float32),
        NewWave((127, 129), float64),
        NewSum((10_007,), float32),
    ],
}
