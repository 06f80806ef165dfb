# Multiphoton and deep-UV on one stand. Every figure is a placeholder until it is calibrated.
name: combined rig
objectives:
  10x:
    na: 0.45
    scan_um_per_v: [100, -100]
    camera_pixel_um: 0.46
    # There is no power curve until: optibiopsy calibrate power
limits: {power_mw: 50, led_current_ma: 500}
stage: {driver: pi-gcs, port: COM3}
focus: {driver: pi-gcs, port: COM4, retract_um: 0}
daq: {device: Dev1}
scanner: {max_v: 10, max_speed_v_per_s: 20000, max_acceleration_v_per_s2: 1.2e7, lag_us: 150}
pmts:
  - {name: TPF, input: ai0, gain: {output: ao2, volts: 0.7}, trip_line: port0/line4}
  - {name: SHG, input: ai1, gain: {output: ao3, volts: 0.7}, trip_line: port0/line5}
laser: {driver: chameleon, port: COM6, wavelength_nm: 785}
shutter: {driver: sc10, port: COM5, gate_line: port0/line0}
waveplate: {driver: apt, port: COM7}
micro_manager: {config: camera.cfg}
camera: {}
led: {gate_line: port0/line1, mw_per_ma: 0.06, exposure_ms: 100}
