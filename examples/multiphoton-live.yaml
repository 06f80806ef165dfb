# Six tiles, each classified as it arrives.
#   optibiopsy scan examples/multiphoton-live.yaml --rig sim:multiphoton --out run
format_version: 1
modality: multiphoton
region: {x_um: 0, y_um: 0, rows: 2, columns: 3, overlap: 0.1}
analyses:
  - {module: classify, model: colon-multiphoton-sim}   # this model refuses a real rig
