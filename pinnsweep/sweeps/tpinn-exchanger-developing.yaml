name: tpinn-exchanger-developing
description: The same exchanger with no-slip walls and developing flow.
problem: exchanger-developing
seeds: 2
settings:
  layers: 3
  width: 20
  epochs: 500
  finish: broyden
  finish_steps: 15000
  sampling: quasi-random
  resample: periodic
  resample_every: 250
  # The temperature is singular where an inlet meets the plate. These weights make the network give way on the
  # inlet's temperature there, and not on the conservation of heat.
  weight_inlet.T: 0.1
  weight_continuity.q: 30
  weight_conduction: 10
  weight_energy: 3
  # So is the velocity. The pilot misses the cross flow near the inlets, so its size is given here.
  w_v: 0.01
  weight_inlet.v: 1e-3
  weight_no_slip.v: 1e-2
  weight_outlet.v: 1e-3
  weight_mass: 10
  points_no_slip: 200
