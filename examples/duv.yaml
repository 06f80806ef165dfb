# A whole simulated lymph node: optibiopsy scan duv.yaml --rig sim:duv --out node
modality: duv
region: {x_um: 0, y_um: 0, rows: 3, columns: 3, overlap: 0.1}
