# yaml-language-server: $schema=../docs/config.schema.json
# Real data: a wide file with dropouts and two arms. README.md says where to get it.
analyses:
  btheb:
    title: Beat the Blues trial
    kind: trajectory
    data:
      path: ../../shared/data/BtheB.csv
      participant: rownames
      condition: treatment
      conditions: [BtheB, TAU] # the computer therapy, and treatment as usual
      responses: [bdi.pre, bdi.2m, bdi.4m, bdi.6m, bdi.8m]
      times: [0, 2, 4, 6, 8] # months, as the columns are named
    bounds: [0, 63] # the Beck Depression Inventory

    # The classes are ours, and not the trial's: a fall of 16 points over the 8 months, or little change.
    intercept: {mean: 25, sd: 10}
    classes:
      improving: {slope: {mean: -2, sd: 0.5}}
      stable: {slope: {mean: 0, sd: 0.2}}
    contrasts:
      - {share: improving}
    figures: {time_label: Month, answer_label: Depression score}

    variants:
      # The R package HSAUR3 dates the same visits differently.
      uneven-times:
        data: {times: [0, 2, 3, 5, 8]}
      # The same fall, with most of it early: what is left of it halves every two months.
      early-gain:
        classes:
          improving: {slope: null, curve: [0, 0.5, 0.75, 0.875, 0.9375], coefficient: {mean: -17, sd: 4}}
    notes:
      - Dropouts keep the scores that they have. That assumes that dropping out says nothing more about the class.
