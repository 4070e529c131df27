# yaml-language-server: $schema=../docs/config.schema.json
# Real data: two crossed factors, and several spikes. README.md says where to get it.
analyses:
  weather-task:
    title: Will Sunday be the hottest day? (Smithson et al. 2011)
    kind: estimate
    data:
      path: ../../shared/data/WeatherTask.csv
      participant: rownames
      condition: [priming, eliciting]
      response: agreement
    bounds: [0, 1]
    # The file's values are shifted a little towards 0.5: 0.151 for 0.15. A spike reaches half a step each way.
    resolution: 0.01

    # The classes are ours. The spikes were chosen after a look at the answers.
    classes:
      half: {spike: 0.5}
      at-10: {spike: 0.1}
      at-14: {spike: 0.14}
      at-15: {spike: 0.15}
      at-20: {spike: 0.2}
      at-25: {spike: 0.25}
      at-30: {spike: 0.3}
      rest: {between: [0, 1]}
    noise: {between: [0, 0.5]}
    groups:
      seventh: [at-14, at-15] # one day in seven
      other: [at-10, at-20, at-25, at-30, rest]
    contrasts:
      # Does the two-fold wording draw more answers of a half?
      - {share: half, condition: two-fold / precise, versus: seven-fold / precise, alternative: greater}
      - {share: half, condition: two-fold / imprecise, versus: seven-fold / imprecise, alternative: greater}
    figures:
      panels: [half, seventh, other]
      answer_label: Judged probability
