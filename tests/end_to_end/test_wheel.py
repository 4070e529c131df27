"""The wheel is enough to run stratmix, away from any checkout."""

import subprocess
import sys
import sysconfig

import pytest
import yaml
from support.runs import RUN_ARGUMENTS, Project, copy_source, get_modification_times, read_rows, simulate_estimates

from stratmix.config.loader import parse_spec
from stratmix.inference import toolchain
from stratmix.model.families import FAMILIES
from stratmix.reporting.archive import container

# With the project's analysis of estimates, there is one of each family.
SIMULATED_ANALYSES = yaml.safe_load("""
trajectory:
  intercept: {mean: 50, sd: 10}
  classes: {first: {slope: {mean: 5, sd: 1}}, second: {slope: {mean: -5, sd: 1}}}
  simulate:
    counts: &counts {all: {first: 20, second: 20}}
    times: [1, 2, 3, 4]
    values: {coefficient: {first: 5, second: -5}, intercept_mean: 50, intercept_sd: 5, noise_mean: 3, noise_sd: 1}
choice:
  options: [A, B]
  classes: &predictions {first: {predict: x}, second: {predict: z}}
  simulate: {counts: *counts, items: {x: [A, A, B], z: [A, B, A]}, repetitions: 4, values: {error_rate: 0.1}}
judgment:
  bounds: [0, 100]
  resolution: 1
  classes: *predictions
  simulate:
    counts: *counts
    items: {x: [20, 50, 80], z: [70, 30, 40]}
    repetitions: 2
    values: {noise_mean: 5, noise_sd: 1}
evidence:
  classes: {first: {log_evidence: x}, second: {log_evidence: z}}
  simulate: {counts: *counts}
parametric-choice:
  options: [A, B]
  parameters: {beta: {link: log, median: 2, sd: 0.5}}
  classes: {first: {utility: {A: beta * x, B: 0}}, second: {utility: {A: beta * z, B: 0}}}
  simulate: {counts: *counts, items: {x: [1, 1, -1], z: [1, -1, 1]}, repetitions: 4}
parametric-judgment:
  bounds: [0, 100]
  resolution: 1
  parameters: {bias: {median: 0, sd: 5}}
  classes: {first: {predict: x + bias}, second: {predict: z + bias}}
  simulate: {counts: *counts, items: {x: [20, 50, 80], z: [70, 30, 40]}, repetitions: 2}
""")


@pytest.mark.slow
def test_installed_wheel_runs_every_kind_without_modifying_its_package(tmp_path):
    source, environment = copy_source(tmp_path / "source"), tmp_path / "new env"
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, source], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    install = ["--python", environment / "bin/python", "install", "--no-deps", "--no-compile", *tmp_path.glob("*.whl")]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    source.rename(tmp_path / "gone")
    # The dependencies are this environment's.
    # A directory in a .pth file comes last, and its own .pth files are not read.
    (site,) = environment.glob("lib/python*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    project = Project(tmp_path / "study", source, rows=simulate_estimates())
    analyses = {"study": project.analysis}
    for name, settings in SIMULATED_ANALYSES.items():
        analyses[name] = settings | {"kind": name.removeprefix("parametric-"), "robust": False, "figures": {"dpi": 50}}
    assert {parse_spec(analysis).family_name for analysis in analyses.values()} == set(FAMILIES)
    (project.directory / "config.yaml").write_text(yaml.safe_dump({"analyses": analyses}, sort_keys=False), "utf-8")
    variables = project.environment | {"CMDSTAN": str(toolchain.ensure_cmdstan()), "PYTHONDONTWRITEBYTECODE": "1"}

    def run_program(program, *arguments):
        command = [environment / "bin" / program, *arguments]
        return subprocess.check_output(command, cwd=project.directory, env=variables, encoding="utf-8")

    assert run_program("python", "-c", "import stratmix; print(stratmix.__file__)").startswith(str(site))
    before = get_modification_times(site)
    run_program("stratmix", *RUN_ARGUMENTS)
    report = (project.output_directory / "report.html").read_text("utf-8")
    for name in analyses:
        assert len(read_rows(project.output_directory / name / "main/classification.csv")) == 40
        assert f'id="{name}"' in report
    members = container.unpack_archive(project.output_directory / "archive.zip")
    assert {"workflow/Snakefile", "workflow/stan/estimate.stan", "workflow/workflow/stratmix/api.py"} <= set(members)
    assert "stock-flow/main/posterior.nc" in run_program("stratmix", "run", "-n")
    assert (site / "stratmix/bundle/workflow/profiles/slurm/config.yaml").exists()
    assert get_modification_times(site) == before
