# yaml-language-server: $schema=../docs/config.schema.json
# SIMULATED data. The task is one that Kary et al. (2017, section 4.3) suggest. Every number here is ours.
# People see the flows and draw the stock, which starts at 100. The outflow is 50 in every period.
#   period             1   2   3   4   5   6   7   8   9  10
#   inflow            60  70  80  70  60  40  30  20  30  40
#   net flow          10  20  30  20  10 -10 -20 -30 -20 -10   a drawing that mimics the inflow has this shape
#   its running sum   10  30  60  80  90  80  60  30  10   0   the correct stock, less 100
analyses:
  draw-the-stock:
    title: Drawing the stock
    kind: trajectory
    simulate:
      counts:
        graph: {accumulates: 14, mimics: 32, flat: 4}
        table: {accumulates: 26, mimics: 20, flat: 4}
      times: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
      values:
        coefficient: {accumulates: 1, mimics: 1, flat: 0}
        intercept_mean: 100
        intercept_sd: 5
        noise_mean: 4
        noise_sd: 2

    resolution: 1
    intercept: {mean: 100, sd: 10}
    classes:
      accumulates: {curve: [10, 30, 60, 80, 90, 80, 60, 30, 10, 0], coefficient: {mean: 1, sd: 0.2}}
      mimics: {curve: [10, 20, 30, 20, 10, -10, -20, -30, -20, -10], coefficient: {mean: 1, sd: 0.3}}
      flat: {slope: {mean: 0, sd: 0.1}}
    contrasts:
      - {share: accumulates, minus: mimics}
    figures: {time_label: Period, answer_label: Stock}
