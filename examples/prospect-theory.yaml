# yaml-language-server: $schema=../docs/config.schema.json
# SIMULATED data. Every number here is ours.
# People choose between a sure sum and a gamble that wins `gain` with probability `p`, and otherwise loses `loss`.
# Experts more often follow expected utility, but use each strategy as novices do.
analyses:
  prospect-theory:
    title: Expected utility or prospect theory
    kind: choice
    simulate:
      counts:
        novices: {expected-utility: 8, prospect-theory: 32}
        experts: {expected-utility: 26, prospect-theory: 14}
      items:
        p: [0.05, 0.05, 0.05, 0.05, 0.1, 0.1, 0.1, 0.1, 0.25, 0.25, 0.25, 0.25, 0.5, 0.5, 0.5, 0.5, 0.75, 0.75,
          0.75, 0.75, 0.9, 0.9, 0.9, 0.9, 0.95, 0.95, 0.95, 0.95, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5,
          0.5]
        gain: [100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100,
          100, 100, 100, 100, 100, 100, 100, 100, 20, 30, 45, 65, 20, 30, 45, 65]
        loss: [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 15, 15, 15, 15,
          30, 30, 30, 30]
        sure: [2, 5, 9, 15, 5, 9, 14, 22, 12, 19, 26, 35, 25, 35, 45, 55, 42, 54, 65, 76, 56, 68, 80, 90, 66, 77,
          87, 94, 0, 0, 0, 0, 0, 0, 0, 0]
      repetitions: 2
      values:
        median: {curvature: 0.85, sensitivity: 0.5, prospect-theory.aversion: 2, prospect-theory.weighting: 0.6}
        spread: {curvature: 0.1, sensitivity: 0.3, prospect-theory.aversion: 0.3, prospect-theory.weighting: 0.2}

    options: [sure, gamble]
    parameters:
      curvature: {link: log, median: 0.9, sd: 0.3}
      sensitivity: {link: log, median: 0.4, sd: 1}
    classes:
      expected-utility:
        utility:
          sure: &sure "sensitivity * pow(sure, curvature)"
          gamble: "sensitivity * (p * pow(gain, curvature) - (1 - p) * pow(loss, curvature))"
      prospect-theory:   # with Prelec's probability weights
        parameters:
          aversion: {link: log, median: 2, sd: 0.4}
          weighting: {link: log, median: 0.6, sd: 0.3}
        utility:
          sure: *sure
          gamble: >-
            sensitivity * (exp(-pow(-ln(p), weighting)) * pow(gain, curvature)
            - exp(-pow(-ln(1 - p), weighting)) * aversion * pow(loss, curvature))
    contrasts:
      - {share: prospect-theory}
