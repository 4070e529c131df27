# yaml-language-server: $schema=../docs/config.schema.json
# Real data: a long file with no conditions. README.md says where to get it.
analyses:
  sleepstudy:
    title: Reaction time under sleep restriction
    kind: trajectory
    data:
      path: ../../shared/data/sleepstudy.csv
      participant: Subject
      time: Days
      response: Reaction

    # The priors are ours, in milliseconds and days.
    intercept: {mean: 300, sd: 100}
    scale: 50
    classes:
      slowing: {slope: {mean: 15, sd: 5}}
      steady: {slope: {mean: 0, sd: 2}}
    contrasts:
      - {share: slowing, minus: steady}
    figures: {time_label: Day, answer_label: Reaction time (ms)}

    variants:
      # One class with a slope for each person is a mixed model, much like lme4's. Its prior is centred on no change.
      one-class:
        classes:
          slowing: {slope: {mean: 0, sd: 20, across_participants: 10}}
          steady: null
