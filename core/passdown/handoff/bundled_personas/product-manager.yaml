name: Product manager
insights: [context/product/insights-log.md, tracking/insights-log.md]
insight_capture: recommended
pages:
  - title: Hypothesis
    kind: hypothesis
    paths: [context/product/hypothesis.md, tracking/hypothesis.md]
    collects:
      - heading: Supporting
        ask: What did this session show in favour of the hypothesis?
        cues: [confirms, supports, validates]
      - heading: Contradicting
        ask: What did this session show against the hypothesis?
        cues: [contradicts, undermines, disproves, refutes, against]
synthesis:
  - What does it mean for the hypothesis?
