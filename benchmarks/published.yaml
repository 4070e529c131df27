# Models of the files in data/parameters/ of the shared directory. The priors are ours.
bruhin2019:
  kind: choice
  robust: false
  data: {participant: id, response: choice_x, select: {dg: 1}}
  options: [1, 0]
  classes:
    inequality:
      parameters:
        alpha: {median: 0, sd: 0.5}
        beta: {median: 0, sd: 0.5}
        lambda: {link: log, median: 0.02, sd: 2}
      utility:
        "1": lambda * (self_x - alpha * greatest(other_x - self_x, 0) - beta * greatest(self_x - other_x, 0))
        "0": lambda * (self_y - alpha * greatest(other_y - self_y, 0) - beta * greatest(self_y - other_y, 0))

piray_bandit_simulated:
  kind: choice
  robust: false
  data: {simulated: true, participant: id, trial: trial, response: actions}
  options: [1, 2]
  classes:
    one-rate:
      parameters:
        alpha: &wide_rate {link: logit, median: 0.5, sd: 1.5}
        beta: &temperature {link: log, median: 2, sd: 1}
      state: {q: {update: q + chosen * alpha * (outcome - q)}}
      utility: beta * q
    two-rates:
      parameters: {gain: *wide_rate, loss: *wide_rate, beta: *temperature}
      state: {q: {update: "q + chosen * if(outcome > q, gain, loss) * (outcome - q)"}}
      utility: beta * q

piray_two_step: # with a row for each stage: see benchmarks/parameters.py
  kind: choice
  robust: false
  data: {participant: id, trial: trial, response: choice, missing: [0]}
  options: [1, 2]
  classes:
    hybrid:
      parameters:
        alpha1: &rate {link: logit, median: 0.5, sd: 1}
        alpha2: *rate
        trace: *rate
        w: *rate
        beta1: &beta {link: log, median: 3, sd: 1}
        beta2: *beta
        stick: &stick {median: 0, sd: 1}
      state:
        first: &first {update: "if(stage = 1, chosen, first)"}
        qa: &qa {update: "qa + (stage = 2 and state = 2) * chosen * alpha2 * (reward - qa)"}
        qb: &qb {update: "qb + (stage = 2 and state = 3) * chosen * alpha2 * (reward - qb)"}
        mf: &mf
          update: mf + (stage = 2) * first * alpha1 * (trace * reward + (1 - trace) * if(state = 2, qa.chosen, qb.chosen) - mf)
      utility:
        "1": >-
          if(stage = 2, beta2 * if(state = 2, qa, qb),
          stick * first + beta1 * ((1 - w) * mf + w * (0.7 * greatest(qa.1, qa.2) + 0.3 * greatest(qb.1, qb.2))))
        "2": >-
          if(stage = 2, beta2 * if(state = 2, qa, qb),
          stick * first + beta1 * ((1 - w) * mf + w * (0.3 * greatest(qa.1, qa.2) + 0.7 * greatest(qb.1, qb.2))))
    model-based:
      parameters: {alpha2: *rate, beta1: *beta, beta2: *beta, stick: *stick}
      state: {first: *first, qa: *qa, qb: *qb}
      utility:
        "1": >-
          if(stage = 2, beta2 * if(state = 2, qa, qb),
          stick * first + beta1 * (0.7 * greatest(qa.1, qa.2) + 0.3 * greatest(qb.1, qb.2)))
        "2": >-
          if(stage = 2, beta2 * if(state = 2, qa, qb),
          stick * first + beta1 * (0.3 * greatest(qa.1, qa.2) + 0.7 * greatest(qb.1, qb.2)))
    model-free:
      parameters: {alpha1: *rate, alpha2: *rate, trace: *rate, beta1: *beta, beta2: *beta, stick: *stick}
      state: {first: *first, qa: *qa, qb: *qb, mf: *mf}
      utility: if(stage = 2, beta2 * if(state = 2, qa, qb), stick * first + beta1 * mf)
