"""The stop button. Each test waits for a sign that the cell has got far enough."""

import signal
import subprocess
import time

import nbformat
import pytest

from cells import EXPERIMENT, SLOW_TO_COMPILE, long_experiment
from kernel import CellError


def wait_for(file):
    deadline = time.monotonic() + 300
    while not file.exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def stop_at(kernel, cell, *signs):
    """Presses stop when each of the signs first shows in an output, and returns the error."""
    awaited = list(signs)

    def watch(output):
        if awaited and awaited[0] in str(output):
            awaited.pop(0)
            kernel.manager.interrupt_kernel()

    with pytest.raises(CellError, match="^Stopped") as failure:
        kernel.outputs(cell, watch)
    return str(failure.value)


def test_stop_while_idle_or_compiling_keeps_the_variables(kernel, starter):
    kernel.run("let kept = 5;")
    kernel.manager.interrupt_kernel()
    # The stop has come through once the control channel has answered a later request.
    kernel.client.control_channel.send(kernel.client.session.msg("kernel_info_request"))
    kernel.client.get_control_msg(timeout=60)
    assert kernel.value("kept") == "5"

    def stop():
        wait_for(starter / "notebooks/compiling")
        time.sleep(1)
        kernel.manager.interrupt_kernel()

    stopped, queued = kernel.run_all([SLOW_TO_COMPILE, "let kept = 6;"], stop)
    assert (stopped["ename"], queued["status"]) == ("Stopped", "aborted")
    assert "compiling" in stopped["evalue"] and kernel.value("kept") == "5"
    assert "command" in stop_at(kernel, "!echo begun; sleep 1000", "begun")


def test_only_a_loop_of_the_users_needs_a_second_stop(kernel):
    kernel.run("let kept = vec![5]; fn seven() -> u8 { 7 }")
    nap = (
        'let early = 1; { print!("begun"); std::thread::sleep(std::time::Duration::from_secs(4)) }'
    )
    assert "line 2" in stop_at(kernel, f"{nap}\ndrop(kept);", "begun")
    assert kernel.value("(&kept, early)") == "([5], 1)"

    cost = stop_at(kernel, '{ print!("begun"); loop {} }', "begun", "Stop again")
    assert "were lost: `early`, `kept`" in cost
    assert kernel.value("seven()") == "7"


@pytest.mark.parametrize("folder", ["", '.save_to("../stored", IfExists::Replace)'])
def test_a_stopped_experiment_keeps_its_runs_and_carries_on(kernel, folder):
    kernel.run(EXPERIMENT)
    kernel.run(long_experiment(runs=2000, pause=0, setting=folder) + "let straight = long;")
    cell = "let earlier = 1;\n" + long_experiment(runs=2000, setting=folder)
    assert ".resume()" in stop_at(kernel, cell, " of 4,000 runs")

    finished = int(kernel.value("Results::stopped()?.run_count()"))
    assert 0 < finished < 4000
    assert kernel.value("(earlier, results.run_count())") == "(1, 8)"
    kernel.run(long_experiment(runs=2000, pause=0, setting=f"{folder}.resume()"))
    assert kernel.value("long.counts().equals_missing(&straight.counts())") == "true"


def test_stop_ends_a_hung_kernel(kernel):
    kernel.run(EXPERIMENT)
    kernel.run("""let marks = device.upload(&[3.0f32])?;
        let hanging = device.load(Source::code("__global__ void go(volatile float* x, int run) {
            while (run == 20) *x = 1; }"))?;""")
    cell = """Experiment::new("hang").runs(50).run(&device, |sim| {
        if sim.run() == 20 { print!("hanging") }
        sim.launch(&hanging, "go", 1, (&marks, sim.run()))?;
        sim.read(&marks).map(drop)
    })?"""
    stop_at(kernel, cell, "hanging")
    assert kernel.value("device.read(&marks)?") == "[3.0]"
    assert 0 < int(kernel.value("Results::stopped()?.run_count()")) <= 20


def test_ctrl_c_stops_the_command_and_keeps_the_outputs(command, tmp_path):
    cells = ["1 + 1", "!touch begun; sleep 1000"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(it) for it in cells])
    nbformat.write(notebook, tmp_path / "a.ipynb")
    with subprocess.Popen([command, "notebook", "a.ipynb"], cwd=tmp_path) as running:
        wait_for(tmp_path / "begun")
        running.send_signal(signal.SIGINT)
    assert running.returncode == 1
    kept = nbformat.read(tmp_path / "a.failed.ipynb", as_version=4)
    nbformat.validate(kept)
    assert kept.cells[0].outputs[0].data["text/plain"] == "2"
    assert kept.cells[1].outputs[0].ename == "Stopped"
