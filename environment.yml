# Everything that development needs: real QGIS, the core's packages and every extra.
name: pv-inspection
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - qgis=3.44
  - sqlite>=3.50
  # qgis_process does not start without OpenBLAS once torch has brought MKL.
  - libopenblas
  - numpy
  - scipy
  - rasterio
  - shapely
  - pyproj
  - geopandas
  - pyogrio
  - scikit-learn
  - py-opencv=*=headless*
  - onnxruntime=*=*cpu*
  - onnx
  - skl2onnx
  - tqdm
  - jinja2
  - pytorch-cpu
  - torchvision
  - timm
  - safetensors
  - detectron2=*=cpu*
  - simpleitk
  - dask
  - distributed
  - pytest
  - hypothesis
  - ruff
  - mypy
  - bandit
  - pip
