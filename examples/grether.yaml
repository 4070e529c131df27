# yaml-language-server: $schema=../docs/config.schema.json
# SIMULATED data. Every number here is ours.
# People judge the chance of a disease after a positive test, in percent. In Grether's model they weight the prior odds
# and the likelihood ratio; a Bayesian gives both a weight of 1. Frequencies raise the weight of the prior.
analyses:
  grether:
    title: Weights of the prior and of the evidence
    kind: judgment
    simulate:
      counts:
        probabilities: {weighted: 40}
        frequencies: {weighted: 40}
      items:
        base: [0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.15, 0.25, 0.6, 0.7, 0.8]
        hit: [0.8, 0.95, 0.7, 0.9, 0.6, 0.85, 0.75, 0.99, 0.65, 0.9, 0.6, 0.7]
        false_alarm: [0.1, 0.05, 0.2, 0.3, 0.1, 0.4, 0.25, 0.15, 0.05, 0.35, 0.5, 0.45]
      repetitions: 2
      values:
        median:
          weighted.prior_weight: {probabilities: 0.4, frequencies: 0.75}
          weighted.evidence_weight: 1
          noise: 6
          lapse_rate: 0.02
        spread: {weighted.prior_weight: 0.25, weighted.evidence_weight: 0.2, noise: 0.4}

    bounds: [0, 100]
    resolution: 1
    classes:
      weighted:
        parameters:
          prior_weight: {median: 1, sd: 0.5, test: true}
          evidence_weight: {median: 1, sd: 0.5, test: true}
        predict: "100 / (1 + pow((1 - base) / base, prior_weight) * pow(false_alarm / hit, evidence_weight))"
    figures: {answer_label: Judged probability (%)}
