# yaml-language-server: $schema=../docs/config.schema.json
# SIMULATED data. The task is one that Kary et al. (2017, section 4.3) suggest. The counts and spreads are ours.
# People give only the final emissions that would hold the stock of CO2 level. We use the drawing task's values:
# 40, the absorption, is correct, and the correlation heuristic gives 160.
analyses:
  final-value:
    title: Final-value climate task
    kind: estimate
    simulate:
      counts:
        climate: {exact: 5, lower: 10, higher: 35}
        financial: {exact: 15, lower: 17, higher: 18}
      values:
        class_mean: {lower: 55, higher: 160}
        noise: 18

    bounds: [0, 200]
    resolution: 1
    classes:
      exact: {spike: 40}
      lower: {between: [0, 90]} # below today's emissions of 90
      higher: {between: [90, 200]}
    noise: {between: [0, 40]}
    groups:
      down: [exact, lower]
    contrasts:
      - {share: down}
      - {share: exact}
    figures: {answer_label: Final emissions (GtC a decade)}
