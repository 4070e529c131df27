# yaml-language-server: $schema=../docs/config.schema.json
# Real data: one-shot probabilities that pile up on round values. README.md says where to get it.
analyses:
  car-task:
    title: Partition priming at a car dealer (Smithson et al. 2011)
    kind: estimate
    data:
      path: ../../shared/data/CarTask.csv
      participant: rownames
      condition: task
      response: probability
    bounds: [0, 1]
    resolution: 0.01

    # The classes are ours. The spikes were chosen after a look at the answers.
    classes:
      half: {spike: 0.5} # it happens or it does not
      quarter: {spike: 0.25} # one in four
      fifth: {spike: 0.2}
      rest: {between: [0, 1]}
    noise: {between: [0, 0.5]}
    contrasts:
      - {share: half}
      - {share: quarter}
    figures: {answer_label: Judged probability}
