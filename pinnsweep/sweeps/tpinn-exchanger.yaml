name: tpinn-exchanger
description: The TPINN paper's counter-flow exchanger, with its model of plug flow.
problem: exchanger
seeds: 2
settings:
  layers: 3
  width: 15
  epochs: 500
  finish: broyden
  finish_steps: 3000
  sampling: quasi-random
  resample: periodic
  resample_every: 250
  # The temperature is singular where an inlet meets the plate. These weights make the network give way on the
  # inlet's temperature there, and not on the conservation of heat.
  weight_inlet.T: 0.1
  weight_continuity.q: 30
  weight_conduction: 10
  weight_energy: 3
