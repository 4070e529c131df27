# The benchmarks' simulated inputs, each as changes to an analysis of a config in the repository.
tidy: # exactly as the paper's model supposes
  config: config.yaml
  analysis: stock-flow
  simulate:
    values: {across_participants: null, noise_mean: 5, noise_sd: 4}
    rounding: null
drawn: # smooth lines with personal slopes, rounded as sliders round
  config: config.yaml
  analysis: stock-flow
  simulate:
    values: {across_participants: {up: 2.5, down: 1.5, flat: 0.3}, intercept_sd: 8, noise_mean: 1, noise_sd: 1}
estimate: {config: config.yaml, analysis: base-rate, robust: true, baseline: null}
choice: # 200 trials each
  config: examples/cue-strategies.yaml
  analysis: cue-strategies
  simulate: {repetitions: 20}
judgment: {config: examples/base-rate-rules.yaml, analysis: base-rate-rules}
evidence: {config: examples/model-evidence.yaml, analysis: model-evidence}
within: {config: examples/before-and-after.yaml, analysis: before-and-after}
regression: # 20 binary choices each, so that StepMix can fit the same file
  config: examples/cue-strategies.yaml
  analysis: cue-strategies
  robust: false
  contrasts: null
  classes: {switches: null}
  membership: {formula: pace + numeracy}
  simulate:
    repetitions: 2
    factors: [pace]
    counts:
      relaxed: {take-the-best: 12, weighted: 26, tallying: 12, switches: null, contaminant: null}
      hurried: {take-the-best: 28, weighted: 12, tallying: 10, switches: null, contaminant: null}
    covariates: {numeracy: {weighted: 0.7}}
learning: {config: examples/q-learning.yaml, analysis: q-learning}
learning-200: # 200 trials each, and three parameters
  config: examples/q-learning.yaml
  analysis: q-learning
  robust: false
  simulate:
    repetitions: 50
    counts: {control: {q-learning: 70, win-stay: 30}, load: {q-learning: 50, win-stay: 50}}
  classes:
    q-learning:
      parameters: {stickiness: {median: 0.2, sd: 0.5}}
      state: {last: {update: chosen}}
      utility: "beta * q + stickiness * last"
