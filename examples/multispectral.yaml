# Every band in 17 planes: optibiopsy scan multispectral.yaml --rig sim:multispectral --out bands
modality: brightfield
region: {x_um: 600, y_um: 500, rows: 1, columns: 1}
settings:
  z_stack: {planes: 17, step_um: 0.5}
