# Colour bright field, with every device from the lab's Micro-Manager configuration.
name: bright-field rig
objectives:
  40x: {na: 0.75, camera_pixel_um: 0.2456}
  20x: {na: 0.5, camera_pixel_um: 0.49}
limits:                    # Micro-Manager does not report travel
  stage_x_um: [-50000, 50000]
  stage_y_um: [-35000, 35000]
  focus_um: [-2000, 100]
micro_manager: {config: microscope.cfg}
stage: {driver: micro-manager, speed_mm_per_s: 10}
focus: {driver: micro-manager, retract_um: -2000}
camera: {}
lamp:
  shutter: {driver: micro-manager}
  exposure_ms: 5
