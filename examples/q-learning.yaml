# yaml-language-server: $schema=../docs/config.schema.json
# SIMULATED data. Every number here is ours.
# People choose between two slot machines, in four blocks of 25 trials. Memory load makes more of them use win-stay.
analyses:
  q-learning:
    title: Q-learning or win-stay, lose-shift
    kind: choice
    simulate:
      counts:
        control: {q-learning: 30, win-stay: 10}
        load: {q-learning: 14, win-stay: 26}
      items:
        block: [1, 2, 3, 4]
        left_rate: [0.75, 0.25, 0.3, 0.7]
      repetitions: 25
      values:
        spread: 0.4

    options: [left, right]
    payoffs:   # what each option would have paid
      reward: {left: "random < left_rate", right: "random < 1 - left_rate"}
    classes:
      q-learning:
        parameters:
          alpha: {link: logit, median: 0.3, sd: 1}
          beta: {link: log, median: 5, sd: 1}
        state:
          q: {initial: 0.5, update: "q + chosen * alpha * (reward - q)"}
        utility: "beta * q"
      win-stay:
        parameters:
          beta: {link: log, median: 1.5, sd: 1}
        state:
          last: {update: "chosen * (2 * reward - 1)"}
        utility: "beta * last"
    contrasts:
      - {share: q-learning}
