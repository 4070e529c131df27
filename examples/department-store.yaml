# yaml-language-server: $schema=../docs/config.schema.json
# SIMULATED data. The task is one that Kary et al. (2017, section 4.3) suggest. Every number here is ours.
# A graph shows people entering and leaving a store for 30 minutes. When is the store fullest?
# In our graph the flows cross at minute 13, which is correct, and the inflow peaks at minute 4.
analyses:
  department-store:
    title: Department-store task
    kind: estimate
    simulate:
      counts:
        graph: {inflow-peak: 36, correct: 18, guess: 6}
        graph and hint: {inflow-peak: 20, correct: 34, guess: 6}
      values:
        class_mean: {inflow-peak: 4, correct: 13, guess: 20}
        noise: 0.8
        class_noise: {guess: 6}

    bounds: [0, 30]
    resolution: 1
    classes:
      inflow-peak: {between: [2, 6]} # the correlation heuristic
      correct: {between: [11, 15]}
      guess: {between: [0, 30], noise: {between: [4, 15]}} # a wide class for everyone else
    noise: {between: [0, 2]}
    contrasts:
      - {share: correct, minus: inflow-peak}
    figures: {answer_label: Minute}
