# yaml-language-server: $schema=../docs/config.schema.json
# SIMULATED studies, to choose a sample size. The assumed shares and spreads are ours. See ../docs/planning.md.
analyses:
  hint:
    title: Does a hint raise the share of low estimates?
    kind: estimate
    bounds: [0, 100]
    resolution: 1
    classes:
      low: {between: [0, 50]}
      high: {between: [50, 100]}
    noise: {between: [0, 30]}
    contrasts:
      - {share: low, condition: hint, versus: control, alternative: greater}

    planning:
      shares:
        control: {low: 0.3, high: 0.7}
        hint: {low: 0.6, high: 0.4}
      values:
        class_mean: {low: 5, high: 75}
        noise: 13
      sizes: [25, 50, 100] # in each condition
      studies: 40 # few, to be quick; the default is 200
      batch: 20
      threshold: 10
