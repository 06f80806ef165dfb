# H&E at 0.49 µm a pixel: optibiopsy scan brightfield.yaml --rig sim:brightfield --out slide
modality: brightfield
region: {x_um: 0, y_um: 0, rows: 2, columns: 3, overlap: 0.1}
settings: {binning: 2}
