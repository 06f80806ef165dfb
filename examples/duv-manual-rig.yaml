# Deep-UV with a stage that the operator moves, and the LED on a Micro-Manager shutter device.
name: manual deep-UV rig
objectives:
  10x: {na: 0.3, camera_pixel_um: 0.46}
limits:
  led_current_ma: 500      # unconfirmed for the M285L5: read the label, and set the driver's limit
stage: {driver: manual}
micro_manager: {config: camera.cfg}
camera: {}
led:
  shutter: {driver: micro-manager, device: LED}
  mw_per_ma: 0.06          # measure it at the sample
  exposure_ms: 100
