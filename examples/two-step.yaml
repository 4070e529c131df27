# yaml-language-server: $schema=../docs/config.schema.json
# SIMULATED data. Every number here is ours.
# The two-step task, with one row for each stage. Option `a` commonly leads to room 1, and `b` to room 2. There, a second
# choice may be rewarded. Hybrid learners mix model-based and model-free values; under load they rely less on the former.
analyses:
  two-step:
    title: Model-based and model-free learning
    kind: choice
    simulate:
      counts:
        control: {hybrid: 25}
        load: {hybrid: 25}
      items:   # four blocks of 40 trials. In each, one of the four second-stage options is the best.
        block: [1, 1, 2, 2, 3, 3, 4, 4]
        stage: [1, 2, 1, 2, 1, 2, 1, 2]
        best_room: [1, 1, 2, 2, 2, 2, 1, 1]
        best_option: [a, a, a, a, b, b, b, b]
      repetitions: 40
      values:
        median:
          hybrid.weight: {control: 0.7, load: 0.25}
        spread: 0.4

    options: [a, b]
    payoffs:
      room:   # where the first choice led
        a: "if(stage = 2, previous.room, if(random < 0.7, 1, 2))"
        b: "if(stage = 2, previous.room, if(random < 0.7, 2, 1))"
      reward:
        a: "stage = 2 and random < if(previous.room = best_room and best_option = 'a', 0.8, 0.25)"
        b: "stage = 2 and random < if(previous.room = best_room and best_option = 'b', 0.8, 0.25)"
    classes:
      hybrid:
        parameters:
          alpha: {link: logit, median: 0.4, sd: 1}
          weight: {link: logit, median: 0.5, sd: 1}
          beta: {link: log, median: 5, sd: 1}
          stickiness: {median: 0.3, sd: 0.7}
        state:
          first: {update: "if(stage = 1, chosen, first)"}   # the last first-stage choice
          in_room_1: {update: "room = 1"}
          q1: {initial: 0.4, update: "q1 + (stage = 2 and room = 1) * chosen * alpha * (reward - q1)"}
          q2: {initial: 0.4, update: "q2 + (stage = 2 and room = 2) * chosen * alpha * (reward - q2)"}
          free: {initial: 0.4, update: "free + (stage = 2) * first * alpha * (reward - free)"}
        utility:
          a: >-
            if(stage = 2, beta * if(in_room_1, q1, q2), stickiness * first + beta * ((1 - weight) * free
            + weight * (0.7 * greatest(q1.a, q1.b) + 0.3 * greatest(q2.a, q2.b))))
          b: >-
            if(stage = 2, beta * if(in_room_1, q1, q2), stickiness * first + beta * ((1 - weight) * free
            + weight * (0.3 * greatest(q1.a, q1.b) + 0.7 * greatest(q2.a, q2.b))))
