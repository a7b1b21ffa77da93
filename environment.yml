# Everything that development needs: real QGIS, the core's packages and every extra. ./run adds the rest from PyPI.
name: pv-inspection
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - qgis=3.44
  - sqlite>=3.50
  # qgis_process does not start without OpenBLAS once torch has brought MKL.
  - libopenblas

  # The core
  - geopandas=1.2
  - jinja2=3.1
  - numpy=2.5
  - onnxruntime=1.24.*=*cpu*
  - pandas=3.0
  - py-opencv=4.12.*=headless*
  - pyogrio=0.12
  - pyproj=3.7
  - rasterio=1.5
  - scipy=1.18
  - shapely=2.2
  - threadpoolctl=3.7
  - tqdm=4.70

  # Training, the published methods and clusters
  - detectron2=0.6.*=cpu*
  - distributed=2026.8
  - matplotlib-base=3.11
  - onnx=1.20
  - pytorch-cpu=2.10
  - safetensors=0.8
  - scikit-learn=1.9
  - simpleitk=2.5
  - skl2onnx=1.20
  - timm=1.0
  - torchvision=0.25

  # Checks
  - bandit=1.9
  - hypothesis=6.170
  - mypy=1.20
  - pytest=9.1
  - ruff=0.16
