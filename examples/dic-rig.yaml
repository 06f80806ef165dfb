# Through-focus DIC on a Prior ProScan III, which drives the stage and the focus through one port.
name: DIC rig
objectives:
  40x: {na: 0.75, camera_pixel_um: 0.082}
limits:                    # the ProScan does not report its travel
  stage_x_um: [-50000, 50000]
  stage_y_um: [-35000, 35000]
  focus_um: [-2000, 100]
stage: {driver: proscan, port: COM1, speed_mm_per_s: 20, settle_ms: 100}
focus: {driver: proscan, port: COM1, retract_um: -2000, settle_ms: 50}
micro_manager: {config: camera.cfg}
camera: {}
lamp:
  shutter: {driver: sc10, port: COM5}
  dic: true
  wavelength_nm: 550
  exposure_ms: 20
