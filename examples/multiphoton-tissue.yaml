# Only the tissue, kept in focus; collagen-rich tiles are then scanned again in more detail.
#   optibiopsy scan examples/multiphoton-tissue.yaml --rig sim:multiphoton --out run \
#       --specimen biopsy-wavy --fast
format_version: 1
modality: multiphoton
region: {x_um: 0, y_um: 0, width_um: 6000, height_um: 5000, overlap: 0.1}
settings: {pixels: 256, dwell_us: 4}
coverage: tissue
focus: {mode: surface, range_um: 30}
second_look:
  module: survey
  column: shg_share
  above: 0.085
  settings: {pixels: 512}
  max_count: 4
