"""Times our kernel beside stock evcxr with its cache: a restart, and the cells of our notebooks.

Stock gets the library from git, at HEAD, since it caches no crate that is named by a path. Its
first start compiles polars, and is not timed.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from kernel import CHECKOUT, Kernel, started

IN_CHECKOUT = ':dep branchstat = { path = ".." }'
FIRST_RESULT = """use branchstat::prelude::*;
let table = df!("hits" => [1, 2])?;
let total = table.lazy().select([col("hits").sum()]).collect()?;
total.clone()"""


@dataclass
class Contender:
    program: Path
    dependency: str

    def start(self, folder: Path) -> AbstractContextManager[Kernel]:
        # Stock starts in an empty folder. Under a new name each time, its cache would leave cargo
        # with paths that are gone, and every cell would take seconds longer.
        cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
        build = cache / "branchstat-benchmark" / self.program.name
        shutil.rmtree(build, ignore_errors=True)
        # Neither may find a CUDA kernel that the other has compiled.
        own_cache = folder.with_name(f"cache-{self.program.name}")
        variables = {"EVCXR_TMPDIR": str(build), "BRANCHSTAT_CACHE_DIR": str(own_cache)}
        # Stock's cells do not find the standard library by themselves.
        libraries = subprocess.check_output(["rustc", "--print", "target-libdir"], text=True)
        variables["LD_LIBRARY_PATH"] = (
            f"{libraries.strip()}:{os.environ.get('LD_LIBRARY_PATH', '')}"
        )
        return started(self.program, folder, variables)


def time_restart(contender: Contender, folder: Path, settings: str) -> float:
    start = time.perf_counter()
    with contender.start(folder) as kernel:
        shown = kernel.run(f"{settings}\n{contender.dependency}\n{FIRST_RESULT}")
        assert "<table" in shown["text/html"]
        return time.perf_counter() - start


def time_cell(kernel: Kernel, source: str) -> float:
    start = time.perf_counter()
    kernel.run(source)
    # Ours infers the new variables' types after its reply, and an empty cell waits for that.
    kernel.run("")
    return time.perf_counter() - start


def code_cells(notebook: Path) -> list[str]:
    cells = json.loads(notebook.read_text())["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def time_cells(
    contenders: list[Contender], folder: Path, notebooks: list[Path]
) -> list[list[float]]:
    """The kernels take turns at each cell. A first cell has the `:dep`s, and is not timed."""
    times = []
    with (
        contenders[0].start(folder) as stock,
        contenders[1].start(folder) as ours,
    ):
        for notebook in notebooks:
            first, *rest = code_cells(notebook)
            for kernel, contender in zip([stock, ours], contenders, strict=True):
                kernel.run(":clear")
                kernel.run(first.replace(IN_CHECKOUT, contender.dependency))
            for number, source in enumerate(rest, start=2):
                # Stock reports success after a panic or a `?`, but drops the cell's variables.
                marked = f"let reached_{number} = 1;\n{source}"
                times.append([time_cell(kernel, marked) for kernel in (stock, ours)])
                for kernel in (stock, ours):
                    assert f"reached_{number}:" in kernel.run(":vars")["text/plain"], source
                report(f"{notebook.name} [{number}]", times[-1:])
    return times


def report(name: str, pairs: list[list[float]]) -> None:
    stock, ours = (median(column) for column in zip(*pairs, strict=True))
    print(f"{name:44} stock {stock:6.2f} s   ours {ours:6.2f} s   {stock / ours:5.1f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("built", type=Path, help="target/debug, built as docs/notebooks.md says")
    parser.add_argument("notebooks", type=Path, nargs="*", help="default: all of ours")
    parser.add_argument("--restarts", type=int, default=3)
    args = parser.parse_args()
    built = args.built.resolve()
    from_git = f':cache 8000\n:dep branchstat = {{ git = "{CHECKOUT.as_uri()}" }}'
    contenders = [
        Contender(built / "examples/stock_kernel", from_git),
        Contender(built / "branchstat", ":dep branchstat"),
    ]

    with tempfile.TemporaryDirectory() as scratch:
        for part in ["data", "kernels", "notebooks"]:
            shutil.copytree(CHECKOUT / part, Path(scratch, part))
        folder = Path(scratch, "notebooks")
        for contender in contenders:
            time_restart(contender, folder, "")
        restarts = [
            [time_restart(contender, folder, ":offline 1") for contender in contenders]
            for _ in range(args.restarts)
        ]
        report(f"Restart to first result, median of {len(restarts)}", restarts)
        cells = time_cells(contenders, folder, args.notebooks or sorted(folder.glob("*.ipynb")))
        report(f"Median of {len(cells)} cells", cells)


if __name__ == "__main__":
    main()
