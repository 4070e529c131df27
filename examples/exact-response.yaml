# yaml-language-server: $schema=../docs/config.schema.json
# SIMULATED data. The counts, the spreads and the shape of the stock are ours.
# In the task of Kary et al. (2017) the inflow starts at 90, the outflow is 40, and the stock must be level by t = 10.
# The correct inflow is the outflow plus the stock's rate of rise, so that rate must fall from 50 to 0.
# We do not have the values of the paper's stock graph. Ours levels off smoothly, as S(t) = S(10) - 500/3 (1 - t/10)^3.
# Its rate is 50 (1 - t/10)^2, so the inflow is 90 + curve, with curve = 50 (1 - t/10)^2 - 50.
# For your own graph, take its slope at each time, less its slope at time 0.
analyses:
  exact-response:
    title: The exact answer beside a straight fall
    kind: trajectory
    simulate:
      counts:
        climate: {up: 36, down: 10, exact: 4}
        financial: {up: 18, down: 16, exact: 16}
      times: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
      values:
        coefficient: {up: 7, down: -5, exact: 1}
        intercept_mean: 90
        intercept_sd: 3
        noise_mean: 2
        noise_sd: 1

    resolution: 1
    intercept: {mean: 90, sd: 10}
    classes:
      up: {slope: {mean: 7, sd: 1}}
      down: {slope: {mean: -5, sd: 1}}
      exact:
        curve: [-9.5, -18, -25.5, -32, -37.5, -42, -45.5, -48, -49.5, -50]
        coefficient: {mean: 1, sd: 0.1}
    groups:
      falling: [down, exact]
    contrasts:
      - {share: exact}
      - {share: falling}
    figures: {time_label: Decade, answer_label: Emissions}

    variants:
      # Is the curve worth a class of its own?
      lines-only:
        classes: {exact: null}
