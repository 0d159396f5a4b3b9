name: Strategic companion
insights: [context/strategic/insights-log.md]
insight_capture: recommended
pages:
  - title: Hypothesis
    kind: hypothesis
    paths: [context/strategic/hypothesis.md]
    collects:
      - heading: Supporting
        ask: What did this session show in favour of the hypothesis?
        cues: [confirms, supports, validates]
      - heading: Contradicting
        ask: What did this session show against the hypothesis?
        cues: [contradicts, undermines, disproves, refutes, against]
synthesis:
  - What does it mean for the hypothesis?
