# `./run` builds this for you. By hand, from this folder: conda env create -f environment.yml
name: stratmix
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12.15
  - cmdstan=2.39.0
  - matplotlib-base=3.11.2
  - numpy=2.5.4
  - scipy=1.18.1
  - pip=26.2.1
  - pip:
      - arviz-base==1.3.1
      - arviz-stats==1.3.3
      - chardet==7.8.0
      - cmdstanpy==2.0.0
      - fastexcel==0.22.0
      - filelock==4.7.0
      - h5netcdf==1.9.0
      - h5py==3.16.0
      - jinja2==3.1.6
      - openpyxl==3.1.5
      - pandas==3.1.2
      - platformdirs==4.16.0
      - polars==2.2.0
      - pooch==1.9.0
      - py-rattler==0.30.2
      - pydantic==2.14.4
      - pyreadstat==1.3.9
      - pyyaml==6.0.5
      - rdata==1.1.0
      - rich==15.0.0
      - rocrate==0.17.0
      - snakemake==9.27.2
      - snakemake-executor-plugin-slurm==2.8.0
      - typer==0.36.0
      - xarray==2026.12.0
      # For development
      - build==1.6.1
      - hypothesis==6.179.0
      - mypy==2.5.0
      - pytest==9.2.0
      - pytest-xdist==3.9.0
      - ruff==0.17.8
      - snakefmt==2.1.0
      - types-PyYAML==6.0.12.20261230
      - xlsxwriter==3.3.8
      - -e .[dev]
