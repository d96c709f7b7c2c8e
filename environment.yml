name: landgrain
channels:
  - conda-forge
dependencies:
  - qgis=3.44
  - numpy
  - numba
  - scipy
  - scikit-learn
  - matplotlib-base
  - jinja2
  - dask-core
  - distributed
  - threadpoolctl
  - pandas
  - geopandas-base
  - rioxarray
  - pip
  - pip:
      - cftime # as a conda package, it would select an older Python
      - pytest
      - pytest-xdist
      - hypothesis
      - ruff<0.18 # a linter's next release may fail code that has not changed
      - mypy<2.6
      - flake8
      - flake8-qgis
      - bandit
      - build
