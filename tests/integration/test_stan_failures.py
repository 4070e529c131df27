"""A Stan process that is killed, crashes or writes incomplete output is reported as that."""

import shlex

import numpy as np
import pytest
from support.analyses import ESTIMATE, build_spec
from support.posteriors import build_wide_model, get_program

from stratmix.analysis.comparison import fit_one_class_model
from stratmix.inference.density import PosteriorDensity
from stratmix.inference.fit import fit_model
from stratmix.inference.stan import StanError, StanProgram

FIND_OUTPUT = "for argument; do case $argument in file=*.csv) output=${argument#file=};; esac; done"
TRUNCATE_OUTPUT = f"""{FIND_OUTPUT}; rows=$(grep -v '^#' "$output") && printf %s "${{rows%???}}" >"$output" """
METHODS = {
    "optimize": lambda program, data, points: program.optimise(data, points[0], 0.01),
    "generate_quantities": lambda program, data, points: program.generate_quantities(data, points, 1),
    "log_prob": lambda program, data, points: program.compute_gradients(data, points),
    "sample": lambda program, data, points: program.sample_chain(data, points[0], 1, 20, 20, 0.8),
}


@pytest.fixture(scope="module")
def model():
    return build_wide_model(build_spec(ESTIMATE, robust=False), [10, 14, 20, 70, 80, 85])


def build_failing_program(directory, method, failure):
    """Return the estimate program, wrapped so that the shell command `failure` follows each run of `method`."""
    executable, path = shlex.quote(str(get_program("estimate").executable)), directory / "estimate"
    path.write_text(f'#!/bin/sh\n{executable} "$@" || exit\ncase "$*" in *{method}*) {failure}\n;; esac\n')
    path.chmod(0o755)
    return StanProgram(path)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("kill -KILL $$", "was killed by signal 9"),
        ("ulimit -c 0; kill -SEGV $$", "crashed with signal 11"),
        (f'{FIND_OUTPUT}; rm "$output"; exit 3', "The Stan process failed"),
    ],
    ids=["killed", "crashed", "failed"],
)
def test_each_method_reports_how_its_process_ended(model, tmp_path, capfd, method, failure, message):
    density = PosteriorDensity.from_model(build_failing_program(tmp_path, method, failure), model)
    with pytest.raises(StanError, match=message):
        METHODS[method](density.program, density.encode_data(), np.zeros((3, density.dimension)))
    assert capfd.readouterr() == ("", "")


def test_a_truncated_number_is_not_read(model, tmp_path):
    density = PosteriorDensity.from_model(build_failing_program(tmp_path, "generate", TRUNCATE_OUTPUT), model)
    with pytest.raises(StanError, match="evaluated 2 of 3 points"):
        density.compute_log_density(np.zeros((3, density.dimension)))


@pytest.mark.parametrize("fit", [fit_model, fit_one_class_model])
@pytest.mark.parametrize("method", ["optimize", "log_prob"])
def test_a_killed_process_is_not_taken_for_a_fault_of_the_model(model, tmp_path, fit, method):
    with pytest.raises(StanError, match="was killed"):
        fit(build_failing_program(tmp_path, method, "kill -KILL $$"), model, np.random.default_rng(1))


def test_a_start_without_a_finite_density_is_no_failure_of_the_process(model):
    density = PosteriorDensity.from_model(get_program("estimate"), model)
    assert density.program.optimise(density.encode_data(), np.full(density.dimension, 1e3), 0.01)[0] == -np.inf
