# Deep-UV surface fluorescence: a 285 nm LED on a DAQ line, a colour camera, a motorised stage.
# Ports, labels and powers are placeholders. See docs/hardware.md before first light.
name: deep-UV rig
objectives:
  10x: {na: 0.3, camera_pixel_um: 0.46}
limits:
  led_current_ma: 500      # unconfirmed for the M285L5: read the label, and set the driver's limit
stage: {driver: pi-gcs, port: COM3}
focus: {driver: pi-gcs, port: COM4, retract_um: 0}
daq: {device: Dev1}        # a board with a watchdog
micro_manager: {config: camera.cfg}
camera:
  properties: {PixelType: 8bit BGRA}
led:
  gate_line: port0/line1   # to the LED driver's trigger input, with a pull-down
  # current_ma: ...        # what the driver's knob is set to; there is no default
  mw_per_ma: 0.06          # measure it at the sample
  exposure_ms: 100
