"""Drives a kernel through Jupyter's own client."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

CHECKOUT = Path(__file__).resolve().parents[2]


class CellError(Exception):
    """A cell did not compile, crashed, or stopped early."""


Message = dict[str, Any]


class Kernel:
    def __init__(self, manager: KernelManager, client: BlockingKernelClient) -> None:
        self.manager = manager
        self.client = client

    def outputs(self, code: str, watch: Callable[[Message], object] = id) -> list[Message]:
        """Returns the content of each output, which `watch` also sees as it comes."""
        outputs: list[Message] = []

        def note(message: Message) -> None:
            if message["msg_type"] not in ("status", "execute_input"):
                outputs.append(message["content"])
                watch(message["content"])

        reply = self.client.execute_interactive(code, output_hook=note, timeout=3600)["content"]
        if reply["status"] != "ok":
            raise CellError("\n".join(reply.get("traceback", [code])))
        return outputs

    def run(self, code: str) -> dict[str, str]:
        """Returns what the cell displayed last, by MIME type."""
        shown = [output["data"] for output in self.outputs(code) if "data" in output]
        return dict(shown[-1]) if shown else {}

    def value(self, code: str) -> str:
        return self.run(code)["text/plain"]

    def run_all(self, cells: list[str], meanwhile: Callable[[], object] = tuple) -> list[Message]:
        """Queues the cells at once, as Run All does, and returns their replies."""
        for cell in cells:
            self.client.execute(cell)
        meanwhile()
        return [self.client.get_shell_msg(timeout=600)["content"] for _ in cells]


@contextmanager
def registered(name: str, data_dir: Path, folder: Path) -> Iterator[Kernel]:
    """Starts, in `folder`, a kernel that is registered in one of Jupyter's data folders."""
    specs = KernelSpecManager(kernel_dirs=[str(data_dir / "kernels")])
    manager = KernelManager(kernel_name=name, kernel_spec_manager=specs)
    manager.start_kernel(cwd=str(folder), stdout=sys.__stderr__)
    client = manager.blocking_client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=300)
        yield Kernel(manager, client)
    finally:
        client.stop_channels()
        manager.shutdown_kernel()


@contextmanager
def started(program: Path, folder: Path, variables: dict[str, str]) -> Iterator[Kernel]:
    """Starts our kernel or the stock one, with no registration that lasts."""
    with tempfile.TemporaryDirectory() as data_dir:
        spec = Path(data_dir, "kernels/measured/kernel.json")
        spec.parent.mkdir(parents=True)
        settings = {
            "argv": [str(program), "--control_file", "{connection_file}"],
            "display_name": program.name,
            "language": "rust",
            # The stock kernel would read the user's settings, and update their `rust` kernel.
            "env": {"EVCXR_CONFIG_DIR": data_dir, "JUPYTER_PATH": data_dir, **variables},
        }
        spec.write_text(json.dumps(settings))
        with registered("measured", Path(data_dir), folder) as kernel:
            yield kernel
