# Three planes, 1 µm apart, for each tile: optibiopsy scan dic.yaml --rig sim:dic --out lung
modality: dic
region: {x_um: 600, y_um: 500, rows: 2, columns: 2, overlap: 0.1}
